//! The `caligo` program.

fn main() -> std::process::ExitCode {
    caligo::run_command_line()
}

//! The `caligo` program.

fn main() -> std::process::ExitCode {
    caligo_host::use_one_heap();
    caligo::run_command_line()
}

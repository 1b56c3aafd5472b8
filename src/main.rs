//! The `caligo` program.

fn main() -> std::process::ExitCode {
    caligo_host::set_up_heap();
    caligo::run_command_line()
}

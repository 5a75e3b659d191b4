//! The `fp-profile` command.

fn main() -> std::process::ExitCode {
    fp_profile::run()
}

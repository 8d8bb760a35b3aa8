//! `skidway man`: writes a manual page for every subcommand.

use std::path::PathBuf;

use anyhow::{Context, Result};

#[derive(clap::Args, Debug)]
pub struct Arguments {
    /// Where to write the pages, such as ~/.local/share/man/man1
    directory: PathBuf,
}

pub fn run(Arguments { directory }: Arguments, command: clap::Command) -> Result<()> {
    std::fs::create_dir_all(&directory)
        .and_then(|()| clap_mangen::generate_to(command, &directory))
        .with_context(|| format!("cannot write the pages in {directory:?}"))
}

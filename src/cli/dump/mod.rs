//! `skidway dump`: Kafka's `kafka-dump-log`. It only reads, so a broker may be running.

mod index;
mod json;
mod segment;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::ArgGroup;

use super::decode::Decoder;
use super::deserializer::Deserializer;
use super::output::{Output, joined};
use crate::ids::Offset;
use crate::storage::UNREPLAYED;
use segment::Detail;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("input").required(true).multiple(true)))]
pub struct Arguments {
    /// A .log, .index, .timeindex, .txnindex or skidway-unreplayed file
    #[arg(group = "input", value_name = "FILE")]
    paths: Vec<PathBuf>,
    /// The same, separated by commas
    #[arg(long, group = "input", value_name = "FILE,...", value_delimiter = ',')]
    files: Vec<PathBuf>,
    /// Print a line for each record, as well as for each batch
    #[arg(long)]
    deep_iteration: bool,
    /// Print each record with its key and value
    #[arg(long)]
    print_data_log: bool,
    /// Decode records as those of __consumer_offsets [default: in that topic's directories]
    #[arg(long)]
    offsets_decoder: bool,
    /// Decode records as those of __transaction_state [default: in that topic's directories]
    #[arg(long, conflicts_with = "offsets_decoder")]
    transaction_log_decoder: bool,
    /// Decode records as those of __share_group_state [default: in that topic's directories]
    #[arg(long, conflicts_with_all = ["offsets_decoder", "transaction_log_decoder"])]
    share_group_state_decoder: bool,
    /// Print keys with one of Kafka's own decoders, such as LongDecoder
    #[arg(long, value_name = "CLASS", value_parser = Deserializer::of_class)]
    #[arg(num_args = 0..=1, default_missing_value = "StringDecoder")]
    key_decoder_class: Option<Deserializer>,
    /// The same for values
    #[arg(long, value_name = "CLASS", value_parser = Deserializer::of_class)]
    #[arg(num_args = 0..=1, default_missing_value = "StringDecoder")]
    value_decoder_class: Option<Deserializer>,
    /// Print only a record's key and value
    #[arg(long)]
    skip_record_metadata: bool,
    /// Print only the batches within this many bytes of a .log
    #[arg(long, value_name = "BYTES")]
    max_bytes: Option<u64>,
    /// Print only the faulty entries of an index
    #[arg(long)]
    verify_index_only: bool,
    /// The same, and say so if there is none
    #[arg(long)]
    index_sanity_check: bool,
    /// Print a line of JSON for each file, batch, record, index entry and fault
    #[arg(long, conflicts_with_all = ["key_decoder_class", "value_decoder_class", "skip_record_metadata"])]
    json: bool,
}

impl Arguments {
    fn detail(&self, path: &Path) -> Detail {
        let of_topic = || {
            let path = path.canonicalize().ok()?;
            let (topic, _) = path.parent()?.file_name()?.to_str()?.rsplit_once('-')?;
            Decoder::of(topic)
        };
        let class = self.key_decoder_class.or(self.value_decoder_class);
        if self.offsets_decoder {
            Detail::Decoded(Decoder::Offsets)
        } else if self.transaction_log_decoder {
            Detail::Decoded(Decoder::Transactions)
        } else if self.share_group_state_decoder {
            Detail::Decoded(Decoder::Shares)
        } else if let Some(decoder) = of_topic() {
            Detail::Decoded(decoder)
        } else if self.print_data_log || class.is_some() {
            Detail::Data
        } else if self.deep_iteration {
            Detail::Records
        } else {
            Detail::Batches
        }
    }
}

pub fn run(arguments: Arguments, output: &mut Output) -> Result<()> {
    let mut damaged = Vec::new();
    for path in arguments.paths.iter().chain(&arguments.files) {
        let sound = dump(path, &arguments, output);
        if !sound.with_context(|| format!("cannot dump {}", path.display()))? {
            damaged.push(path.display());
        }
    }
    ensure!(
        damaged.is_empty(),
        "found damage in {}",
        joined(damaged, ", ")
    );
    Ok(())
}

/// Returns whether the file is sound.
fn dump(path: &Path, arguments: &Arguments, output: &mut Output) -> Result<bool> {
    ensure!(path.metadata()?.is_file(), "it is not a file");
    let extension = path.extension().and_then(|extension| extension.to_str());
    let extension = extension.or(path.ends_with(UNREPLAYED).then_some("log"));
    let Some(extension @ ("log" | "index" | "timeindex" | "txnindex")) = extension else {
        bail!("its name does not end in .log, .index, .timeindex or .txnindex");
    };
    let base_offset = path
        .file_stem()
        .and_then(|stem| stem.to_str()?.parse::<Offset>().ok());
    let file = File::open(path)?;
    if arguments.json {
        json::file(path, base_offset, output)?;
    } else {
        output.line(format_args!("Dumping {}", path.display()))?;
    }
    if extension == "log" {
        if let Some(base_offset) = base_offset.filter(|_| !arguments.json) {
            output.line(format_args!("Log starting offset: {base_offset}"))?;
        }
        return segment::dump(file, path, arguments, output);
    }
    let base_offset =
        base_offset.context("an index must be named for its segment's first offset")?;
    let mut listing = index::Listing {
        output,
        json: arguments.json,
        is_quiet: arguments.verify_index_only || arguments.index_sanity_check,
    };
    let sound = match extension {
        "index" => listing.offsets(file, base_offset, &path.with_extension("log")),
        "txnindex" => listing.aborts(file),
        _ => listing.times(file, base_offset),
    }?;
    if sound && arguments.index_sanity_check && !arguments.json {
        output.line(format_args!("{} passed sanity check.", path.display()))?;
    }
    Ok(sound)
}

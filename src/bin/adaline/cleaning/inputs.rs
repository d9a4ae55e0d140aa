//! Opens a job's input files concurrently, because one process may be writing all of them to pipes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;

use adaline::echo::Config;
use adaline::io::audio::{Reader, Seekable, is_standard_stream};
use adaline::{Error, Result};

pub fn open_readers(paths: &[PathBuf]) -> Result<Vec<Reader>> {
    if paths.iter().filter(|path| is_standard_stream(path)).count() > 1 {
        return Err(Error::Invalid(
            "only one track can come from standard input".into(),
        ));
    }
    map_concurrently(paths.to_vec(), open_reader)
}

pub fn make_seekable(readers: Vec<Reader>) -> Result<Vec<Seekable>> {
    map_concurrently(readers, Seekable::new)
}

fn open_reader(path: PathBuf) -> Result<Reader> {
    let reader = Reader::open(path)?;
    let rate = reader.format().rate;
    if !Config::RATES.contains(&rate) {
        let (min_rate, max_rate) = Config::RATES.into_inner();
        return Err(Error::file(
            reader.path(),
            format!("its rate of {rate} Hz is outside {min_rate} to {max_rate}"),
        ));
    }
    Ok(reader)
}

/// Maps each item on its own thread. Returns at the first error, without joining threads that may be blocked.
fn map_concurrently<T: Send + 'static, U: Send + 'static>(
    items: Vec<T>,
    map_item: fn(T) -> Result<U>,
) -> Result<Vec<U>> {
    let (sender, receiver) = mpsc::channel();
    for (index, item) in items.into_iter().enumerate() {
        let sender = sender.clone();
        thread::spawn(move || _ = sender.send(map_item(item).map(|value| (index, value))));
    }
    drop(sender);
    let values_by_index = receiver.iter().collect::<Result<BTreeMap<_, _>>>()?;
    Ok(values_by_index.into_values().collect())
}

//! The one weight file: a model's kind, its named arrays, and text about it.
//! `docs/file-formats.md` gives the layout.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Weights;
pub use super::precision::{Precision, Stored};
use crate::atomic_file::{AtomicFile, describe_io_error};
use crate::{Error, Result};

const MAGIC: &[u8; 8] = b"ADALINE\0";
const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Header {
    kind: String,
    text: BTreeMap<String, String>,
    arrays: Vec<Array>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Array {
    name: String,
    precision: Precision,
    rows: u32,
    columns: u32,
}

impl Array {
    fn byte_count(&self) -> usize {
        (self.rows as usize)
            .saturating_mul(self.columns as usize)
            .saturating_mul(self.precision.bytes())
    }
}

/// The contents of a weight file. One made by [`from_bytes`](Self::from_bytes) borrows its arrays.
#[derive(Clone, Debug)]
pub struct WeightFile<'a> {
    header: Header,
    data: Cow<'a, [u8]>,
    path: Option<PathBuf>,
}

impl<'a> WeightFile<'a> {
    /// An empty file for a model of this kind, such as `"fir"`.
    pub fn new(kind: &str) -> Self {
        let header = Header {
            kind: kind.into(),
            text: BTreeMap::new(),
            arrays: Vec::new(),
        };
        Self {
            header,
            data: Cow::default(),
            path: None,
        }
    }

    /// Adds an array. Fails if the name is taken, or if a weight is NaN or infinite.
    pub fn insert<T: Stored>(&mut self, name: &str, weights: &Weights<T>) -> Result<()> {
        self.insert_as(name, weights, T::PRECISION)
    }

    /// Like [`insert`](Self::insert), rounding each weight to `precision`.
    pub fn insert_as<T: Stored>(
        &mut self,
        name: &str,
        weights: &Weights<T>,
        precision: Precision,
    ) -> Result<()> {
        let refuse = |cause| {
            Err(Error::Invalid(format!(
                "the array {name:?} cannot be saved: {cause}"
            )))
        };
        if self.contains(name) {
            return refuse("its name is taken");
        }
        let (Ok(rows), Ok(columns)) = (weights.rows().try_into(), weights.columns().try_into())
        else {
            return refuse("it is too large");
        };
        let data = self.data.to_mut();
        let length = data.len();
        if !weights
            .as_slice()
            .iter()
            .all(|weight| precision.encode(weight.as_(), data))
        {
            data.truncate(length);
            return refuse("it holds a weight that is NaN or out of range");
        }
        self.header.arrays.push(Array {
            name: name.into(),
            precision,
            rows,
            columns,
        });
        Ok(())
    }

    /// Sets the text entry `key`, such as the sample rate.
    pub fn set_text(&mut self, key: &str, value: impl Display) {
        self.header.text.insert(key.into(), value.to_string());
    }

    /// The kind of model.
    pub fn kind(&self) -> &str {
        &self.header.kind
    }

    /// Fails unless the model is of this kind.
    pub fn expect_kind(&self, kind: &str) -> Result<()> {
        if self.kind() == kind {
            return Ok(());
        }
        Err(self.create_error(format_args!(
            "holds a model of kind {:?}, not {kind:?}",
            self.kind()
        )))
    }

    /// Whether there is an array of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.header.arrays.iter().any(|array| array.name == name)
    }

    /// Decodes the array `name`, of any shape.
    pub fn read_array<T: Stored>(&self, name: &str) -> Result<Weights<T>> {
        let mut start = 0;
        for array in &self.header.arrays {
            if array.name == name {
                let mut weights = Weights::zeros(array.rows as usize, array.columns as usize);
                array.precision.decode(
                    &self.data[start..][..array.byte_count()],
                    weights.as_mut_slice(),
                );
                return Ok(weights);
            }
            start += array.byte_count();
        }
        Err(self.create_error(format_args!("has no array {name:?}")))
    }

    /// Decodes the array `name`. Fails unless its shape is `rows` × `columns`.
    pub fn read_array_with_shape<T: Stored>(
        &self,
        name: &str,
        rows: usize,
        columns: usize,
    ) -> Result<Weights<T>> {
        let weights = self.read_array(name)?;
        let found = (weights.rows(), weights.columns());
        if found == (rows, columns) {
            return Ok(weights);
        }
        Err(self.create_error(format_args!(
            "has {name:?} as {} × {}, not {rows} × {columns}",
            found.0, found.1
        )))
    }

    /// Parses the text entry `key`, as in `file.parse_text::<u32>("sample_rate")`.
    pub fn parse_text<T: std::str::FromStr>(&self, key: &str) -> Result<T> {
        let text = self
            .header
            .text
            .get(key)
            .ok_or_else(|| self.create_error(format_args!("has no {key:?}")))?;
        text.parse().map_err(|_| {
            self.create_error(format_args!(
                "has {text:?} as its {key:?}, which is not valid"
            ))
        })
    }

    /// Creates an error that names this file. `cause` continues the sentence: "has no …".
    pub fn create_error(&self, cause: impl Display) -> Error {
        match &self.path {
            Some(path) => Error::file(path, cause),
            None => Error::Invalid(format!("the weight file {cause}")),
        }
    }

    /// Serializes the file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let header =
            serde_json::to_vec(&self.header).expect("the header holds only strings and numbers");
        let (version, length) = (VERSION.to_le_bytes(), (header.len() as u32).to_le_bytes());
        let mut bytes = [MAGIC, &version[..], &length, &header, &self.data].concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Checks the version and checksum, and reads the header.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        let (header, data) =
            parse(bytes).map_err(|cause| Error::Invalid(format!("the data {cause}")))?;
        Ok(Self {
            header,
            data: data.into(),
            path: None,
        })
    }

    /// Writes the file atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut atomic_file = AtomicFile::create(path.as_ref())?;
        atomic_file
            .file()
            .write_all(&self.to_bytes())
            .map_err(|error| Error::file(path.as_ref(), describe_io_error(&error)))?;
        atomic_file.commit()
    }

    /// Reads a file. Every error, now or later, names it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|mut file| {
            // Some other file, which may be huge, is refused by its first bytes.
            Read::take(&mut file, MAGIC.len() as u64).read_to_end(&mut bytes)?;
            if bytes == MAGIC {
                file.read_to_end(&mut bytes)
            } else {
                Ok(0)
            }
        });
        read.map_err(|error| Error::file(path, describe_io_error(&error)))?;
        let (header, data) = parse(&bytes).map_err(|cause| Error::file(path, cause))?;
        Ok(Self {
            header,
            data: data.to_vec().into(),
            path: Some(path.into()),
        })
    }
}

fn parse(bytes: &[u8]) -> Result<(Header, &[u8]), String> {
    const DAMAGED: &str = "is damaged or cut short";
    let rest = bytes
        .strip_prefix(MAGIC)
        .ok_or("is not an Adaline weight file")?;
    let (version, rest) = rest.split_first_chunk().ok_or(DAMAGED)?;
    let version = u32::from_le_bytes(*version);
    if version > VERSION {
        return Err(format!(
            "has format version {version}, newer than this release's {VERSION}; upgrade Adaline"
        ));
    }
    let (length, rest) = rest.split_first_chunk().ok_or(DAMAGED)?;
    let (rest, checksum) = rest.split_last_chunk().ok_or(DAMAGED)?;
    if crc32fast::hash(&bytes[..bytes.len() - checksum.len()]) != u32::from_le_bytes(*checksum) {
        return Err(format!("{DAMAGED}: its checksum does not match"));
    }
    let (header, data) = rest
        .split_at_checked(u32::from_le_bytes(*length) as usize)
        .ok_or(DAMAGED)?;
    let header: Header =
        serde_json::from_slice(header).map_err(|error| format!("{DAMAGED}: {error}"))?;
    if header
        .arrays
        .iter()
        .map(Array::byte_count)
        .fold(0, usize::saturating_add)
        != data.len()
    {
        return Err(format!("{DAMAGED}: its arrays do not fill it"));
    }
    Ok((header, data))
}

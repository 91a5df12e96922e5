//! Decides which bytes are stored: each distinct image once, compressed if asked.

use std::fs::File;
use std::hash::{BuildHasher, Hash};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use fatlink_image_format::layout::ImageFormat;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};
use zstd::stream::{raw, zio};

use crate::blob::{Blob, CHUNK_BYTES, Extent};
use crate::{Compression, Error, Image, MAX_IMAGE_BYTES};

/// Images of equal size nearly always differ this early, which saves hashing the rest.
const SAMPLE_BYTES: u64 = 1 << 16;
/// For all the small files that are kept in memory.
const MAX_HELD_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlobId(pub usize);

pub struct Store<'a> {
    /// In the order of first use.
    pub blobs: Vec<Blob<'a>>,
    /// One for each image.
    pub images: Vec<StoredImage>,
}

#[derive(Clone, Copy)]
pub struct StoredImage {
    pub blob: BlobId,
    pub format: ImageFormat,
}

impl<'a> Store<'a> {
    pub fn new(images: &'a [Image], compression: Option<&Compression>) -> Result<Self, Error> {
        let small = (MAX_HELD_BYTES / images.len().max(1) as u64).min(SAMPLE_BYTES);
        let sources = in_order(images.par_iter().map(|image| Blob::of(&image.code, small)))?;
        check_sizes(sources.iter().map(Blob::len))?;
        let is_compressed = |index: usize| {
            let large_enough = |rule: &Compression| sources[index].len() >= rule.threshold.max(1);
            images[index].format == ImageFormat::None && compression.is_some_and(large_enough)
        };
        let compressed: Vec<bool> = (0..images.len()).map(is_compressed).collect();
        let originals = find_originals(&sources, &compressed)?;

        let mut store = Self { blobs: Vec::new(), images: Vec::new() };
        let mut to_compress = Vec::new();
        for (index, source) in sources.into_iter().enumerate() {
            let blob = if originals[index] == index {
                store.blobs.push(source);
                to_compress.push(compressed[index]);
                BlobId(store.blobs.len() - 1)
            } else {
                store.images[originals[index]].blob
            };
            let format =
                if compressed[index] { ImageFormat::Compressed } else { images[index].format };
            store.images.push(StoredImage { blob, format });
        }
        if let Some(compression) = compression
            && to_compress.contains(&true)
        {
            compress(&mut store.blobs, &to_compress, compression).map_err(|error| match error {
                Error::Write(cause) => {
                    Error::Compress { folder: compression.scratch_folder.clone(), cause }
                }
                other => other,
            })?;
            check_sizes(store.images.iter().map(|image| store.blob(image.blob).len()))?;
        }
        Ok(store)
    }

    pub fn blob(&self, id: BlobId) -> &Blob<'a> {
        &self.blobs[id.0]
    }

    pub fn bytes(&self) -> u64 {
        self.blobs.iter().map(Blob::len).sum()
    }
}

/// Reports the first failure in input order, so that the message is the same on every run.
fn in_order<T: Send>(
    results: impl ParallelIterator<Item = Result<T, Error>>,
) -> Result<Vec<T>, Error> {
    results.collect::<Vec<_>>().into_iter().collect()
}

fn check_sizes(sizes: impl Iterator<Item = u64>) -> Result<(), Error> {
    let too_large = sizes.enumerate().find(|&(_, bytes)| bytes > MAX_IMAGE_BYTES);
    too_large.map_or(Ok(()), |(image, bytes)| Err(Error::TooLarge { image, bytes }))
}

/// For each key, the index of the first that equals it.
fn first_equals<K: Hash + Eq>(keys: impl Iterator<Item = K>) -> Vec<usize> {
    let mut seen = FxHashMap::default();
    keys.enumerate().map(|(index, key)| *seen.entry(key).or_insert(index)).collect()
}

/// For each source, the first with the same bytes and treatment. Reads only those that a cheaper
/// test cannot tell apart, and a path that is named many times only once.
fn find_originals(sources: &[Blob], compressed: &[bool]) -> Result<Vec<usize>, Error> {
    let same_file = first_equals(sources.iter().enumerate().map(|(index, source)| match source {
        Blob::File { path, .. } => (Ok(path.as_os_str()), compressed[index]),
        _ => (Err(index), compressed[index]),
    }));
    let by_size = first_equals(sources.iter().map(Blob::len).zip(compressed));
    let by_sample = tell_apart(sources, &same_file, &by_size, |source| {
        let mut sample = Vec::new();
        source.copy_start_to(SAMPLE_BYTES, &mut sample).map(|()| FxBuildHasher.hash_one(sample))
    })?;
    tell_apart(sources, &same_file, &by_sample, |source| {
        let mut hasher = blake3::Hasher::new();
        source.copy_to(&mut hasher).map(|()| hasher.finalize())
    })
}

/// Splits each group of sources that look alike, named by its first member, by their `key`.
fn tell_apart<K: Hash + Eq + Send>(
    sources: &[Blob],
    same_file: &[usize],
    groups: &[usize],
    key: impl Fn(&Blob) -> Result<K, Error> + Sync,
) -> Result<Vec<usize>, Error> {
    let mut in_doubt = vec![false; sources.len()];
    for (index, &first) in groups.iter().enumerate() {
        if index != first && same_file[index] == index {
            (in_doubt[index], in_doubt[first]) = (true, true);
        }
    }
    let key_if_in_doubt = |(source, in_doubt): (_, bool)| in_doubt.then(|| key(source)).transpose();
    let keys = in_order(sources.par_iter().zip(in_doubt).map(key_if_in_doubt))?;
    Ok(first_equals(same_file.iter().map(|&file| (groups[file], &keys[file]))))
}

fn compress(blobs: &mut [Blob], chosen: &[bool], rule: &Compression) -> Result<(), Error> {
    let spool = Arc::new(tempfile::tempfile_in(&rule.scratch_folder)?);
    let end = AtomicU64::new(0);
    // A queue, so that each thread sets up one context and takes the next image when it is free.
    let queue = Mutex::new(blobs.iter_mut().zip(chosen).filter(|(_, chosen)| **chosen));
    let next = || queue.lock().ok()?.next();
    let work = |_| {
        let mut context = zstd::zstd_safe::CCtx::create();
        while let Some((blob, _)) = next() {
            let mut encoder = raw::Encoder::with_context(&mut context);
            encoder.set_parameter(raw::CParameter::CompressionLevel(rule.level))?;
            // The runtime takes the size of its buffer from the frame's header.
            encoder.set_pledged_src_size(Some(blob.len()))?;
            let mut spooled = SpoolWriter { spool: &spool, end: &end, extents: Vec::new() };
            let mut buffer = BufWriter::with_capacity(CHUNK_BYTES, &mut spooled);
            let mut frame = zio::Writer::new(&mut buffer, encoder);
            blob.copy_to(&mut frame)?;
            frame.finish()?;
            drop(frame);
            buffer.into_inner().map_err(io::IntoInnerError::into_error)?;
            *blob = Blob::Spooled { spool: spool.clone(), extents: spooled.extents };
        }
        Ok(())
    };
    (0..rayon::current_num_threads()).into_par_iter().try_for_each(work)
}

/// Appends to a file that other threads append to as well, and remembers where.
struct SpoolWriter<'a> {
    spool: &'a File,
    end: &'a AtomicU64,
    extents: Vec<Extent>,
}

impl Write for SpoolWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let offset = self.end.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.spool.write_all_at(bytes, offset)?;
        self.extents.push(Extent { offset, bytes: bytes.len() });
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

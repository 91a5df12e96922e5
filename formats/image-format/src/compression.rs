//! Compressed images: one zstd frame that states the size of its content.

use std::cell::Cell;

use zstd::zstd_safe::DCtx;

use crate::error::{ReadError, Result};

thread_local! {
    /// Making one takes longer than decompressing a small image.
    static CONTEXT: Cell<Option<DCtx<'static>>> = const { Cell::new(None) };
}

/// No image is decompressed to more than this.
pub const MAX_DECOMPRESSED_BYTES: u64 = 1 << 30;

pub(crate) const MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

pub(crate) fn content_size(frame: &[u8]) -> Result<u64> {
    match zstd::zstd_safe::get_frame_content_size(frame) {
        Ok(Some(size)) => Ok(size),
        Ok(None) => Err(ReadError::at(0, "the compressed image does not state its size")),
        Err(_) => Err(ReadError::at(0, "the compressed image has no valid zstd header")),
    }
}

pub(crate) fn check_size(size: u64) -> Result<()> {
    if size > MAX_DECOMPRESSED_BYTES {
        let cause =
            format!("cannot decompress {size} bytes: the limit is {MAX_DECOMPRESSED_BYTES}");
        return Err(ReadError::at(0, cause));
    }
    Ok(())
}

pub(crate) fn decompress(frame: &[u8]) -> Result<Vec<u8>> {
    decompress_to(frame, content_size(frame)?)
}

/// For a frame whose container states the size of its content.
pub(crate) fn decompress_to(frame: &[u8], size: u64) -> Result<Vec<u8>> {
    check_size(size)?;
    let refuse = |cause| ReadError::at(0, format!("cannot decompress {size} bytes: {cause}"));
    let mut content = Vec::new();
    content.try_reserve_exact(size as usize).map_err(|error| refuse(error.to_string()))?;
    // A program's exit handlers run after the thread's variables are gone.
    let mut context = CONTEXT.try_with(Cell::take).ok().flatten().unwrap_or_else(DCtx::create);
    let done = context.decompress(&mut content, frame);
    let _ = CONTEXT.try_with(|kept| kept.set(Some(context)));
    done.map_err(|code| refuse(zstd::zstd_safe::get_error_name(code).to_lowercase()))?;
    if content.len() as u64 != size {
        return Err(refuse(format!("there are {}", content.len())));
    }
    Ok(content)
}

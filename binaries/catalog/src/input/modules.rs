//! The images of a file's CUDA and HIP modules, with their kernels named.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::Result;
use fatlink_image_format::module::{KernelNames, Module, Role};
use fatlink_image_format::{Image, Modules, ReadError};

use super::limits::check_work;

/// Less code is read sooner than a thread starts.
const BYTES_FOR_EACH_THREAD: u64 = 4 << 20;
/// Each holds one member in memory.
const MAX_THREADS: usize = 8;

pub fn module_images<'a>(path: &Path, modules: &Modules<'a>) -> Result<Vec<Image<'a>>> {
    check_work(path, modules.all.iter().map(Module::size))?;
    // The inputs of a device link also hold the kernels that it has found to be unused.
    let mut kernels = read(&modules.all, |module| module.role != Role::LinkInput)?;
    let mut results =
        modules.all.iter().zip(&kernels).filter(|(module, _)| module.role == Role::Linked);
    let has_kernels = |names: &KernelNames| names.as_ref().is_some_and(|names| !names.is_empty());
    if !results.any(|(_, members)| members.iter().any(has_kernels)) {
        let inputs = read(&modules.all, |module| module.role == Role::LinkInput)?;
        kernels.iter_mut().zip(inputs).for_each(|(own, of_input)| own.extend(of_input));
    }
    Ok(modules.images(kernels))
}

/// A module that is not `wanted` gets an empty list.
fn read(
    modules: &[Module],
    wanted: impl Fn(&Module) -> bool,
) -> Result<Vec<Vec<KernelNames>>, ReadError> {
    let waiting = Vec::from_iter(modules.iter().enumerate().filter(|(_, module)| wanted(module)));
    let next = AtomicUsize::new(0);
    let worker = || {
        let taken = std::iter::from_fn(|| waiting.get(next.fetch_add(1, Ordering::Relaxed)));
        Vec::from_iter(taken.map(|&(index, module)| (index, module.kernels())))
    };
    let bytes: u64 = waiting.iter().map(|(_, module)| module.size()).sum();
    let threads = match (bytes / BYTES_FOR_EACH_THREAD) as usize {
        0 | 1 => 1,
        useful => {
            thread::available_parallelism().map_or(1, usize::from).min(useful).min(MAX_THREADS)
        }
    };
    // Plain threads, because the C library may leave none behind in its host.
    let mut done = thread::scope(|scope| {
        let helpers = Vec::from_iter((1..threads).map(|_| scope.spawn(worker)));
        let mut done = worker();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    });
    done.sort_by_key(|(index, _)| *index);
    let mut kernels = vec![Vec::new(); modules.len()];
    for (index, names) in done {
        kernels[index] = names?;
    }
    Ok(kernels)
}

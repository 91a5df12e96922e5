//! Runs the kernel `Scale` of `../c/kernels.cpp` on the first OpenCL device.
//!
//! `cargo run -p fatlink-example images.o`

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use anyhow::{Context, Result, anyhow, ensure};
use cl3::error_codes::ClError;
use cl3::{command_queue, kernel, memory};
use fatlink_image_selector::{Backend, Device, Fallback, Program, Selector};

const KERNEL: &str = "_ZTS5Scale";
const FACTOR: i32 = 7;

fn main() -> Result<()> {
    let file = std::env::args_os().nth(1).context("usage: fatlink-example FILE")?;
    let mut selector = Selector::open(file)?;
    selector.set_fallback(Fallback::Warn);
    let is_opencl = |device: &Device| device.backend() == Some(Backend::OpenCl);
    let device = Device::probe()?.into_iter().find(is_opencl).context("no OpenCL device")?;

    let mut constants = selector.constants();
    constants.set(constants.find("factor")?, &FACTOR.to_ne_bytes())?;
    let program = selector.load(KERNEL, &device, Some(&constants))?;
    println!("{KERNEL}: {:?}, {}", program.choice().route(), program.choice().target());

    let before: Vec<f32> = (0..1024_u16).map(f32::from).collect();
    let mut after = before.clone();
    let (handle, context) = (device.handle().context("no handle")?, device.context()?);
    // SAFETY: the handles belong together, and `Scale` takes an array of floats and its constants.
    unsafe { launch(handle, context, &program, &mut after) }
        .map_err(|status| anyhow!("OpenCL failed with {}", ClError(status)))?;

    let is_right = |(before, after): (&f32, &f32)| *after == before * FACTOR as f32 + 0.5;
    ensure!(before.iter().zip(&after).all(is_right), "the results are wrong");
    println!("all {} results are right", after.len());
    Ok(())
}

/// Plain OpenCL, but for the two questions to `program`.
unsafe fn launch(
    device: *mut c_void,
    context: *mut c_void,
    program: &Program,
    values: &mut [f32],
) -> Result<(), i32> {
    // SAFETY: each buffer is copied from, or read into, memory of the size that is passed with it.
    unsafe {
        let upload = |bytes: *const c_void, size| {
            memory::create_buffer(context, memory::CL_MEM_COPY_HOST_PTR, size, bytes.cast_mut())
        };
        let data = upload(values.as_ptr().cast(), size_of_val(values))?;
        let constants =
            program.constants_buffer().map(|bytes| upload(bytes.as_ptr().cast(), bytes.len()));
        let arguments = [data, constants.transpose()?.unwrap_or(null_mut())];

        let scale = kernel::create_kernel(program.handle(), c"_ZTS5Scale")?;
        let kept =
            (0..arguments.len()).filter(|&index| !program.is_argument_removed(KERNEL, index));
        for (position, index) in (0..).zip(kept) {
            let argument = &raw const arguments[index];
            kernel::set_kernel_arg(scale, position, size_of_val(&data), argument.cast())?;
        }

        let queue = command_queue::create_command_queue(context, device, 0)?;
        let (items, size) = (values.len(), size_of_val(values));
        command_queue::enqueue_nd_range_kernel(queue, scale, 1, null(), &items, null(), 0, null())?;
        let into = values.as_mut_ptr().cast();
        command_queue::enqueue_read_buffer(queue, data, 1, 0, size, into, 0, null())?;
        Ok(())
    }
}

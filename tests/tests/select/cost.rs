//! What a query may allocate.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use fatlink_image_selector::Selector;

use crate::constants::{general, variant, with};
use crate::made_up::*;

thread_local!(static ALLOCATED: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: all the work is the system allocator's.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn bytes_allocated(work: impl FnOnce()) -> usize {
    let before = ALLOCATED.get();
    work();
    ALLOCATED.get() - before
}

#[test]
fn a_warm_query_allocates_nothing() {
    let selector = selector(&[general(intel("pvc")), variant(16), general(spirv()), nvidia("86")]);
    let constants = with(&selector, &[("size", &[16])]);
    let [pvc, dg1, too_old] = ["intel_gpu_pvc", "intel_gpu_dg1", "nvidia_gpu_sm_80"].map(device);
    let images = selector.images();
    let kernel = selector.kernel(KERNEL).unwrap();
    let ask = || {
        for (device, constants) in [(&pvc, None), (&pvc, Some(&constants)), (&dg1, None)] {
            assert!(selector.select(KERNEL, device, constants).is_ok());
            assert!(kernel.select(device, constants).is_ok());
            assert!(selector.best(&images, device, constants).is_ok());
            assert!(!selector.is_image_compatible(&images[3], device, constants));
        }
        assert!(!selector.is_compatible(KERNEL, &too_old, None));
        assert!(!selector.is_compatible("missing", &pvc, None));
    };
    assert!(bytes_allocated(ask) > 0);
    assert_eq!(bytes_allocated(ask), 0);
}

#[test]
fn only_the_chosen_image_is_decompressed() {
    const SIZE: usize = 4 << 20;
    let labelled = |number| nvidia(number).labelled(&format!("nvidia_gpu_sm_{number}"));
    let images = [
        labelled("80"),
        labelled("86"),
        labelled("90"),
        intel("acm_g10"),
        intel("acm_g11"),
        cpu(3),
        spirv(),
    ];
    let object = compressed_object(&images.map(|image| image.padded_to(SIZE)));
    for (name, expected) in [
        ("nvidia_gpu_sm_89", 1),
        ("intel_gpu_acm_g11", 1),
        ("intel_gpu_pvc", 1),
        ("nvidia_gpu_sm_75", 0),
    ] {
        let (device, object) = (device(name), object.clone());
        let select =
            || drop(Selector::from_bytes("big.o", object).unwrap().select(KERNEL, &device, None));
        assert_eq!(bytes_allocated(select) / SIZE, expected, "{name}");
    }
}

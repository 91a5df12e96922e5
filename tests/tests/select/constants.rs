//! Specialization constants, and their part in choosing.

use fatlink_image_format::{PropertyValue, names};
use fatlink_image_selector::{Constants, ErrorKind, Selector};

use crate::made_up::*;

const SIZE: &str = "uid0123____ZL4size";
const PAIR: &str = "_ZN2ns4pairE";

/// `int size = 3`, and a struct of a byte and, after three of padding, an int.
pub fn general(image: MadeUp) -> MadeUp {
    let defaults = PropertyValue::u32s([3, 1, 2]);
    (image.with(names::SPEC_CONSTANTS, SIZE, PropertyValue::u32s([0, 0, 4])))
        .with(names::SPEC_CONSTANTS, PAIR, PropertyValue::u32s([1, 0, 1, 2, 4, 4]))
        .with(names::SPEC_CONSTANT_DEFAULTS, "all", defaults)
}

pub fn variant(size: u32) -> MadeUp {
    (intel("pvc").target_string("fatlink_variant").labelled("intel_gpu_pvc"))
        .with(names::BAKED_CONSTANTS, SIZE, PropertyValue::u32s([size]))
        .with(names::BAKED_CONSTANTS, PAIR, PropertyValue::u32s([1, 2]))
}

pub fn with(selector: &Selector, values: &[(&str, &[u32])]) -> Constants {
    let mut constants = selector.constants();
    for (name, words) in values {
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        constants.set(constants.find(name).unwrap(), &bytes).unwrap();
    }
    constants
}

#[test]
fn constants_are_listed_read_and_set_within_their_bounds() {
    let mut constants = selector(&[general(spirv())]).constants();
    assert_eq!(constants.len(), 2);
    let size = constants.find("size").unwrap();
    assert_eq!(constants.find(SIZE).unwrap(), size);
    assert_eq!(constants.name(constants.find("ns::pair").unwrap()).unwrap(), PAIR);
    assert_eq!(constants.get(size).unwrap(), 3_u32.to_le_bytes());

    let earlier = constants.clone();
    constants.set(size, &[9, 0, 0, 0]).unwrap();
    assert_eq!((constants.get(size).unwrap()[0], earlier.get(size).unwrap()[0]), (9, 3));

    let error = constants.set(size, &[0; 8]).unwrap_err();
    assert_eq!(error.to_string(), format!("The constant {SIZE} has 4 bytes, not 8"));
    for error in
        [constants.get(2).err(), constants.find("other").err(), constants.set(2, &[0]).err()]
    {
        assert_eq!(error.unwrap().kind(), ErrorKind::InvalidArgument);
    }
}

#[test]
fn an_image_built_for_given_values_is_used_only_for_those() {
    let replaced = PropertyValue::U32(1);
    let for_defaults =
        intel("pvc").with(names::MISC_PROPERTIES, names::SPEC_CONSTANTS_REPLACED, replaced);
    let unrelated = (spirv().kernels(&["other"]))
        .with(names::SPEC_CONSTANTS, "unrelated", PropertyValue::u32s([0, 0, 4]))
        .with(names::SPEC_CONSTANT_DEFAULTS, "all", PropertyValue::u32s([0]));
    let selector =
        selector(&[general(intel("pvc")), for_defaults, variant(16), variant(32), unrelated]);
    let chosen = |values: &[(&str, &[u32])]| {
        let choice =
            selector.select(KERNEL, &device("intel_gpu_pvc"), Some(&with(&selector, values)));
        selector
            .images()
            .iter()
            .position(|image| image == choice.as_ref().unwrap().image())
            .unwrap()
    };
    assert_eq!(chosen(&[]), 1);
    assert_eq!(chosen(&[("size", &[3]), ("unrelated", &[5])]), 1);
    assert_eq!(chosen(&[("size", &[16])]), 2);
    assert_eq!(chosen(&[("size", &[32])]), 3);
    assert_eq!(chosen(&[("size", &[17])]), 0);
    assert_eq!(chosen(&[("size", &[16]), ("ns::pair", &[1, 9])]), 0);
    // Only the padding differs.
    assert_eq!(chosen(&[("size", &[16]), ("ns::pair", &[0xffff_ff01, 2])]), 2);
}

#[test]
fn a_variant_alone_is_not_taken_on_trust() {
    let (selector, pvc) = (selector(&[variant(16)]), device("intel_gpu_pvc"));
    let error = selector.select(KERNEL, &pvc, None).unwrap_err().to_string();
    assert!(
        error.ends_with("was built for other values of the specialization constants"),
        "{error}"
    );
    assert!(!selector.is_compatible(KERNEL, &pvc, None));
    let both = with(&selector, &[("size", &[16]), ("ns::pair", &[1, 2])]);
    assert!(selector.is_compatible(KERNEL, &pvc, Some(&both)));
    assert!(!selector.is_compatible(KERNEL, &pvc, None));
}

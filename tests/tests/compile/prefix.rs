//! The prefix of the ids that `static` variables have on the device.

use fatlink_tests::{Run, Scratch};

/// As much of a device global as makes the compiler give it an id.
const SOURCE: &str = "namespace sycl { inline namespace _V1 { namespace ext::oneapi::experimental {
      template <class T> struct
      #ifdef __SYCL_DEVICE_ONLY__
      [[__sycl_detail__::device_global, __sycl_detail__::global_variable_allowed]]
      #endif
      device_global { T value; };
    }}}
    static sycl::ext::oneapi::experimental::device_global<int> counter;
    template <class N, class F> [[clang::sycl_kernel]] void launch(const F &f) { f(); }";

fn prefix(scratch: &Scratch, kernels: &[&str], value: u32, output: &str) -> String {
    let launch = |name| {
        format!("void run{name}() {{ launch<class {name}>([] {{ counter.value = {value}; }}); }}\n")
    };
    scratch.write("a.cpp", format!("{SOURCE}\n{}", String::from_iter(kernels.iter().map(launch))));
    scratch.link("").args(["-c", "a.cpp", "-o", output]).succeeds();
    let object = String::from_utf8_lossy(&scratch.read(output)).into_owned();
    let end = object.find("____ZL7counter").expect("the host registers the id");
    object[end - 19..end].to_owned()
}

#[test]
fn it_survives_edits_and_differs_between_objects_that_can_meet() {
    let scratch = Scratch::default();
    let first = prefix(&scratch, &["A"], 1, "a.o");
    let object = scratch.read("a.o");
    assert_eq!(prefix(&scratch, &["A"], 1, "a.o"), first);
    assert!(scratch.read("a.o") == object);
    assert_eq!(prefix(&scratch, &["A", "B"], 2, "a.o"), first);

    assert_ne!(prefix(&scratch, &["A"], 1, "b.o"), first);
    assert_ne!(prefix(&Scratch::default(), &["A"], 1, "a.o"), first);
    // As from a generator that writes one file again and again.
    let second = prefix(&scratch, &["C"], 1, "a.o");
    assert_ne!(second, first);
    assert_eq!(prefix(&scratch, &["C"], 2, "a.o"), second);
    assert!(![first, second].contains(&prefix(&scratch, &["D"], 1, "a.o")));
}

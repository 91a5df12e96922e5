//! Chooses and loads the right SYCL device image at run time.

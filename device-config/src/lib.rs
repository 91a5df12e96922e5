//! What each SYCL target supports, and whether it meets an image's requirements.

# Defines the imported targets fatlink::fatlink, fatlink::fatlink_static and fatlink::interposer.

if(TARGET fatlink::fatlink)
  return()
endif()
get_filename_component(_fatlink_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(fatlink::fatlink SHARED IMPORTED)
set_target_properties(fatlink::fatlink PROPERTIES
  IMPORTED_LOCATION "${_fatlink_prefix}/lib/libfatlink.so.0"
  IMPORTED_SONAME libfatlink.so.0
  INTERFACE_INCLUDE_DIRECTORIES "${_fatlink_prefix}/include")

add_library(fatlink::fatlink_static STATIC IMPORTED)
set_target_properties(fatlink::fatlink_static PROPERTIES
  IMPORTED_LOCATION "${_fatlink_prefix}/lib/libfatlink.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_fatlink_prefix}/include"
  INTERFACE_LINK_LIBRARIES "pthread;dl;m")

# Only the wrapped object calls it, and the compiler puts that last, so --as-needed would drop it.
add_library(fatlink::interposer INTERFACE IMPORTED)
set_target_properties(fatlink::interposer PROPERTIES INTERFACE_LINK_LIBRARIES
  "-Wl,--push-state,--no-as-needed;${_fatlink_prefix}/lib/libfatlink_interposer.so.0;-Wl,--pop-state")

unset(_fatlink_prefix)

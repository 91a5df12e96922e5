//! Reads LLVM bitcode and writes subsets of it, without LLVM.

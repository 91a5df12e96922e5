//! `fatlink inspect`, `extract` and `check`, on what the stock tools and real linkers make.

mod check;
mod contents;
mod damage;
mod extract;
mod layouts;
mod support;
mod views;

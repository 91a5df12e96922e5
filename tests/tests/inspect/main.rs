//! `fatlink inspect`, `extract`, `check`, `audit` and `diff`, on what the stock tools and real linkers make.

mod audit;
mod check;
mod contents;
mod damage;
mod diff;
mod extract;
mod gate;
mod layouts;
mod packages;
mod support;
mod verdicts;
mod views;

//! What `exec` does to a command's output: it decodes it, spills it to a file and cuts it to a window.

mod decode;
mod spill;
mod window;

pub use self::decode::TextDecoder;
pub use self::spill::SpillFile;
pub use self::window::{Delivery, OutputWindow, count_newlines};

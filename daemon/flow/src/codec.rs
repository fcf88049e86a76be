//! Raw deflate (RFC 1951), which the link uses on its messages and a window uses to estimate their size.

use std::rc::Rc;

use miniz_oxide::deflate::core::{CompressorOxide, TDEFLFlush, compress_to_output, create_comp_flags_from_zip_params};

/// An implementation of deflate. The methods that it comes with are those of `miniz_oxide`. The wasm binding replaces
/// them with a JavaScript library, which is a third of the download.
pub trait Codec {
    /// `level` goes from 1, the quickest, to 9. Callers use the result only if it is smaller than `data`.
    fn deflate(&self, data: &[u8], level: u8) -> Vec<u8> {
        miniz_oxide::deflate::compress_to_vec(data, level)
    }

    /// Like [`Codec::deflate`], but the result may refer back to `history`, which its receiver must have too.
    fn deflate_after(&self, history: &[u8], data: &[u8], level: u8) -> Vec<u8> {
        const RAW: i32 = -1;
        let mut compressor = Box::new(CompressorOxide::new(create_comp_flags_from_zip_params(level.into(), RAW, 0)));
        // The library takes no dictionary. So the history is deflated too, up to a byte boundary, and dropped.
        compress_to_output(&mut compressor, history, TDEFLFlush::Sync, |_| true);
        let mut deflated = Vec::new();
        compress_to_output(&mut compressor, data, TDEFLFlush::Finish, |bytes| {
            deflated.extend_from_slice(bytes);
            true
        });
        deflated
    }

    /// `None` if `data` is corrupt, or inflates to more than `max_bytes`.
    fn inflate(&self, data: &[u8], max_bytes: usize) -> Option<Vec<u8>> {
        miniz_oxide::inflate::decompress_to_vec_with_limit(data, max_bytes).ok()
    }
}

/// The codec of the relay and the daemon.
#[derive(Debug)]
pub struct NativeCodec;

impl Codec for NativeCodec {}

impl<C: Codec + ?Sized> Codec for Rc<C> {
    fn deflate(&self, data: &[u8], level: u8) -> Vec<u8> {
        C::deflate(self, data, level)
    }

    fn deflate_after(&self, history: &[u8], data: &[u8], level: u8) -> Vec<u8> {
        C::deflate_after(self, history, data, level)
    }

    fn inflate(&self, data: &[u8], max_bytes: usize) -> Option<Vec<u8>> {
        C::inflate(self, data, max_bytes)
    }
}

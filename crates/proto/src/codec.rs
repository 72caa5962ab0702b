//! Encodes and decodes gRPC messages as tonic's own codec does, at less cost for small ones.

use std::marker::PhantomData;

use prost::Message;
use prost::bytes::BufMut;
use tonic::Status;
use tonic::codec::{self, BufferSettings, EncodeBuf};
use tonic_prost::ProstDecoder;

/// Each call starts with a buffer of this size in each direction, where tonic takes 8 KiB.
const BUFFER: usize = 1 << 10;
/// A stream's messages are sent together up to this size.
const BATCH: usize = 32 << 10;

/// Sends `Out` and receives `In`.
pub(crate) struct Codec<Out, In>(PhantomData<(Out, In)>);

pub(crate) struct Encoder<Out>(PhantomData<Out>);

impl<Out, In> Default for Codec<Out, In> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Out: Message + 'static, In: Message + Default + 'static> codec::Codec for Codec<Out, In> {
    type Encode = Out;
    type Decode = In;
    type Encoder = Encoder<Out>;
    type Decoder = ProstDecoder<In>;

    fn encoder(&mut self) -> Self::Encoder {
        Encoder(PhantomData)
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstDecoder::new(BufferSettings::new(BUFFER, BATCH))
    }
}

impl<Out: Message> codec::Encoder for Encoder<Out> {
    type Item = Out;
    type Error = Status;

    /// prost writes byte by byte, which is far quicker into a vector than into tonic's buffer.
    fn encode(&mut self, message: Out, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&message.encode_to_vec());
        Ok(())
    }

    fn buffer_settings(&self) -> BufferSettings {
        BufferSettings::new(2 * BUFFER, BATCH)
    }
}

//! What the walker tells the agent about one of HotSpot's frames, and what the agent tells it back.

use crate::code_object::mix;
use crate::unwind::ADDRESS_MASK;

const ID_BITS: u32 = 31;
const OFFSET_BITS: u32 = 22;
const MAX_WORDS: u64 = (1 << 10) - 1;

/// What [`Frame::detail`](crate::runtime::Frame::detail) says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// The frame runs no Java method.
    Stub,
    /// The stub by which native code calls Java, which shares its blob's name with others.
    CallStub,
    /// The method is interpreted.
    Interpreted {
        /// The address of the `Method`.
        method: u64,
        /// The offset in the method's bytecode.
        index: u16,
    },
    /// The frame runs an `nmethod`.
    Compiled {
        /// The compile id.
        id: u32,
        /// How far the frame's address is from the start of the `nmethod`.
        offset: u32,
        /// The size that the walker has taken the frame to have, for the agent to check against
        /// the code. Zero if the size is certain.
        assumed_words: u16,
    },
}

impl Detail {
    const COMPILED: u64 = 1 << 63;

    /// Unpacks a detail.
    #[inline(always)]
    pub fn of(word: u64) -> Self {
        match word & Self::COMPILED {
            _ if word == 0 => Self::Stub,
            _ if word == 1 => Self::CallStub,
            0 => Self::Interpreted { method: word >> 16, index: word as u16 },
            _ => Self::Compiled {
                id: word as u32 % (1 << ID_BITS),
                offset: (word >> ID_BITS) as u32 % (1 << OFFSET_BITS),
                assumed_words: (word >> (ID_BITS + OFFSET_BITS) & MAX_WORDS) as u16,
            },
        }
    }

    #[inline(always)]
    pub(super) fn packed(self) -> u64 {
        match self {
            Self::Stub => 0,
            Self::CallStub => 1,
            Self::Interpreted { method, index } => {
                (method & ADDRESS_MASK >> 1) << 16 | u64::from(index)
            }
            Self::Compiled { id, offset, assumed_words } => {
                Self::COMPILED
                    | u64::from(assumed_words).min(MAX_WORDS) << (ID_BITS + OFFSET_BITS)
                    | u64::from(offset % (1 << OFFSET_BITS)) << ID_BITS
                    | u64::from(id % (1 << ID_BITS))
            }
        }
    }
}

/// The size of a frame at an instruction where the walker has assumed another.
///
/// The agent checks each use of a size, so a stale or colliding entry gives no wrong stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameSize(pub u64);

impl FrameSize {
    /// How many sizes the kernel keeps.
    pub const SLOTS: u32 = 4096;

    /// The size for the instruction at `address`, in the `nmethod` with that compile id.
    #[inline(always)]
    pub fn new(address: u64, id: u32, words: u16) -> Self {
        Self(mix(mix(0, address), id.into()) & !MAX_WORDS | u64::from(words).min(MAX_WORDS))
    }

    /// Where the kernel keeps the entry, which does not depend on the size.
    #[inline(always)]
    pub fn slot(self) -> u32 {
        (self.0 >> 32) as u32 % Self::SLOTS
    }

    /// None unless this entry is for the same instruction as `wanted`.
    #[inline(always)]
    pub fn bytes_for(self, wanted: Self) -> Option<u64> {
        (self.0 ^ wanted.0 <= MAX_WORDS).then_some(8 * (self.0 & MAX_WORDS))
    }
}

//! Kubernetes quantities, parsed exactly.

use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Bytes, Millicores, quote};

/// Longer text is no quantity that a person or an API server wrote.
const MAX_LENGTH: usize = 128;

pub(crate) const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
pub(crate) const DECIMAL_SUFFIXES: [&str; 6] = ["k", "M", "G", "T", "P", "E"];

/// An amount that is not negative, in thousandths, rounded up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(u128);

/// Why text is not a usable quantity. Each holds the text, quoted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error(
        "{0} is not a quantity: write a number with an optional suffix (m, k, M, G, T, Ki, Mi, \
         Gi, Ti...), such as 250m, 2 or 1.5Gi"
    )]
    Malformed(String),
    #[error("{0} is negative")]
    Negative(String),
    /// It is above [`Quantity::MAX`].
    #[error("{0} is too large: the limit is 2^63 - 1")]
    TooLarge(String),
}

impl Quantity {
    /// The largest quantity that Kubernetes counts.
    pub const MAX: Self = Self(i64::MAX as u128 * 1000);

    pub fn millicores(self) -> Millicores {
        Millicores(self.0.try_into().unwrap_or(i64::MAX))
    }

    pub fn bytes(self) -> Bytes {
        Bytes(self.units())
    }

    /// In whole units, rounded up.
    pub fn units(self) -> i64 {
        self.0.div_ceil(1000).try_into().unwrap_or(i64::MAX)
    }

    pub fn thousandths(self) -> u128 {
        self.0
    }

    /// Whether [`Self::units`] is exact.
    pub fn is_whole(self) -> bool {
        self.0.is_multiple_of(1000)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.is_whole() {
            true => to.collect_str(&(self.0 / 1000)),
            false => to.collect_str(&format_args!("{}m", self.0)),
        }
    }
}

/// As an API server reads one: from text or a bare number, and capped at [`Quantity::MAX`].
impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "must be a quantity, such as 250m, 2 or 1.5Gi")]
        enum Written {
            Text(String),
            Whole(i64),
            Number(f64),
        }
        let text = match Written::deserialize(from)? {
            Written::Text(text) => text,
            Written::Whole(number) => number.to_string(),
            Written::Number(number) => number.to_string(),
        };
        match text.trim().parse() {
            Err(QuantityError::TooLarge(_)) => Ok(Self::MAX),
            parsed => parsed.map_err(de::Error::custom),
        }
    }
}

/// What a suffix multiplies by.
struct Scale {
    twos: usize,
    tens: i64,
}

impl Scale {
    fn of(suffix: &str) -> Option<Self> {
        let rank = |suffixes: [&str; 6]| suffixes.iter().position(|s| *s == suffix).map(|i| i + 1);
        if let Some(rank) = rank(BINARY_SUFFIXES) {
            return Some(Self { twos: 10 * rank, tens: 0 });
        }
        let tens = match (suffix, rank(DECIMAL_SUFFIXES)) {
            (_, Some(rank)) => 3 * i64::try_from(rank).ok()?,
            ("", _) => 0,
            ("m", _) => -3,
            ("u", _) => -6,
            ("n", _) => -9,
            _ => suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into(),
        };
        Some(Self { twos: 0, tens })
    }
}

/// `digits * 2^twos * 10^tens`, rounded up; `None` on overflow.
///
/// The digits are multiplied one by one, because a fraction may be longer than any integer type.
fn scale_up(digits: impl DoubleEndedIterator<Item = u8>, scale: &Scale) -> Option<u128> {
    let mut digits = digits.rev().map(|digit| u128::from(digit - b'0'));
    let (mut total, mut carry, mut has_remainder) = (0_u128, 0_u128, false);
    for place in scale.tens.. {
        match digits.next() {
            Some(digit) => carry += digit << scale.twos,
            None if carry == 0 => break,
            None => {}
        }
        let digit = carry % 10;
        carry /= 10;
        if digit != 0 && place < 0 {
            has_remainder = true;
        } else if digit != 0 {
            let worth = 10_u128.checked_pow(place.try_into().ok()?)?;
            total = total.checked_add(digit.checked_mul(worth)?)?;
        }
    }
    total.checked_add(has_remainder.into())
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let malformed = || QuantityError::Malformed(quote(text));
        if text.len() > MAX_LENGTH {
            return Err(malformed());
        }
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, suffix) = unsigned.split_at(end.unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return Err(malformed());
        }

        let mut scale = Scale::of(suffix).ok_or_else(malformed)?;
        scale.tens += 3 - i64::try_from(fraction.len()).map_err(|_| malformed())?;
        match scale_up(whole.bytes().chain(fraction.bytes()), &scale).map(Self) {
            Some(Self(0)) => Ok(Self(0)),
            _ if text.starts_with('-') => Err(QuantityError::Negative(quote(text))),
            Some(quantity) if quantity <= Self::MAX => Ok(quantity),
            _ => Err(QuantityError::TooLarge(quote(text))),
        }
    }
}

//! Embeddings as they are kept, and their likeness on a scale that is the same for every model.

/// A sketch has a bit for each dimension, up to this many. Further dimensions share them.
const SKETCH_BITS: usize = 512;
/// The byte that stands for 0.
const ZERO: u8 = 128;

/// A direction, with a byte for each dimension.
#[derive(Clone)]
pub struct Vector {
    bytes: Vec<u8>,
    sum: i64,
    length: f32,
}

/// The mean of a kind's documents. Models differ in how alike they find any two texts, from about 0.1 to
/// 0.8. Seen from here, unrelated texts are at 0 with all of them.
pub struct Center {
    direction: Vector,
    length: f32,
}

/// A vector as seen from the center.
pub struct Point {
    vector: Vector,
    /// Its dot product with the center, and its distance from it.
    along: f32,
    distance: f32,
}

impl Vector {
    pub fn new(values: &[f32]) -> Self {
        let largest = values.iter().fold(f32::MIN_POSITIVE, |largest, value| value.abs().max(largest));
        Self::from_bytes(
            values.iter().map(|value| (value / largest * 127.0 + f32::from(ZERO)).round() as u8).collect(),
        )
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        let sum = bytes.iter().map(|byte| u32::from(*byte)).sum::<u32>().into();
        let mut vector = Self { bytes, sum, length: 1.0 };
        vector.length = vector.dot(&vector).sqrt().max(1.0);
        vector
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Its signs. The fewer bits two sketches differ in, the closer their vectors are likely to be.
    pub fn sketch(&self) -> Vec<u8> {
        let mut sums = vec![0.0; self.bytes.len().min(SKETCH_BITS)];
        self.values().enumerate().for_each(|(at, value)| sums[at % SKETCH_BITS] += value);
        sums.chunks(8).map(|sums| sums.iter().fold(0, |byte, sum| byte << 1 | u8::from(*sum > 0.0))).collect()
    }

    fn values(&self) -> impl Iterator<Item = f32> {
        self.bytes.iter().map(|byte| (f32::from(*byte) - f32::from(ZERO)) / self.length)
    }

    fn dot(&self, other: &Self) -> f32 {
        let (zero, dimensions) = (i64::from(ZERO), self.bytes.len() as i64);
        let shifted = i64::from(innr::dot_u8(&self.bytes, &other.bytes));
        (shifted - zero * (self.sum + other.sum) + zero * zero * dimensions) as f32
    }

    fn cosine(&self, other: &Self) -> f32 {
        self.dot(other) / (self.length * other.length)
    }
}

impl Center {
    /// `None` with too few vectors to tell what is usual.
    pub fn of(sample: &[Vector]) -> Option<Self> {
        let [first, _, ..] = sample else { return None };
        let mut mean = vec![0.0; first.bytes.len()];
        for vector in sample {
            mean.iter_mut()
                .zip(vector.values())
                .for_each(|(mean, value)| *mean += value / sample.len() as f32);
        }
        Some(Self { direction: Vector::new(&mean), length: innr::norm(&mean) })
    }

    pub fn dimensions(&self) -> usize {
        self.direction.bytes.len()
    }

    pub fn place(&self, vector: Vector) -> Point {
        let along = vector.cosine(&self.direction) * self.length;
        // The floor keeps rounding errors from deciding where all documents say the same.
        let distance = (1.0 - 2.0 * along + self.length.powi(2)).max(0.01).sqrt();
        Point { vector, along, distance }
    }

    /// The cosine of the angle between two points: 0 for unrelated texts, and 1 for the same.
    pub fn likeness(&self, a: &Point, b: &Point) -> f32 {
        (a.vector.cosine(&b.vector) - a.along - b.along + self.length.powi(2)) / (a.distance * b.distance)
    }
}

impl Point {
    pub fn sketch(&self) -> Vec<u8> {
        self.vector.sketch()
    }
}

/// The share of their bits that two sketches agree in, from -1 to 1.
pub fn agreement(a: &[u8], b: &[u8]) -> f32 {
    // A sketch is too short for the library's kernel to pay off.
    let ((a_words, a_rest), (b_words, b_rest)) = (a.as_chunks(), b.as_chunks());
    let words = a_words
        .iter()
        .zip(b_words)
        .map(|(a, b)| (u64::from_ne_bytes(*a) ^ u64::from_ne_bytes(*b)).count_ones());
    let differing =
        words.sum::<u32>() + a_rest.iter().zip(b_rest).map(|(a, b)| (a ^ b).count_ones()).sum::<u32>();
    1.0 - differing as f32 / (4 * a.len()) as f32
}

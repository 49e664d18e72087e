//! Small faults in a body.

use super::Generator;

const BYTES: &[u8] = b"\0\x01\x02\xFF\t\n\r \"'\\,;:.-+/019eENTZnux[]{}()";

impl Generator {
    pub fn damage(&mut self, body: &[u8]) -> Vec<u8> {
        let mut body = body.to_vec();
        for _ in 0..self.rng.usize(1..3) {
            let at = self.rng.usize(..=body.len());
            let end = body.len().min(at + self.pick(&[1, 1, 1, 2, 5, 12]));
            let byte = if self.one_in(8) { self.rng.u8(..) } else { self.pick(BYTES) };
            match self.rng.usize(..8) {
                0 => body.truncate(at),
                1 | 2 => drop(body.drain(at..end)),
                3 => drop(body.splice(at..at, body[at..end].to_vec())),
                4 | 5 if at < body.len() => body[at] = byte,
                _ => body.insert(at, byte),
            }
        }
        body
    }
}

//! The few forms of JSON in a reply, as Go writes them.

use crate::id::Id;

#[derive(Default)]
pub struct Json(pub Vec<u8>);

impl Json {
    /// The text must need no escaping.
    pub fn text(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.0.extend_from_slice(text.as_ref());
        self
    }

    pub fn base64(&mut self, bytes: Option<&[u8]>) -> &mut Self {
        let Some(bytes) = bytes else { return self.text("null") };
        base64_simd::STANDARD.encode_append(bytes, &mut self.text("\"").0);
        self.text("\"")
    }

    pub fn numbers(&mut self, id: &Id) -> &mut Self {
        for (place, &byte) in id.iter().enumerate() {
            self.0.push(if place == 0 { b'[' } else { b',' });
            if byte >= 100 {
                self.0.push(b'0' + byte / 100);
            }
            if byte >= 10 {
                self.0.push(b'0' + byte / 10 % 10);
            }
            self.0.push(b'0' + byte % 10);
        }
        self.text("]")
    }
}

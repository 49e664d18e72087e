//! Who is let in, what stays secret, and names that stay text.

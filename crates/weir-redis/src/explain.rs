//! Makes a failure fit to be shown: without passwords, and with what to do about it.

const LOGIN: &str = "check `user` and `password`";
const ACL: &str = "the user's ACL lacks a command or a key that weir needs";
const RESHARDING: &str = "the table's slot is on its way to another node";
const HUNG_UP: &str = "if this lasts, the server may want rediss:// or a client certificate";

/// A piece of a message, in lower case, and its advice.
const HINTS: [(&str, &str); 17] = [
    ("unknownissuer", "no trusted authority has signed the server's certificate: check `ca_file`"),
    ("badsignature", "no trusted authority has signed the server's certificate: check `ca_file`"),
    ("not valid for name", "the server's certificate is for another name"),
    ("certificaterequired", "the server wants a client certificate: set `cert_file`, `key_file`"),
    ("unknownca", "the server does not trust the certificate in `cert_file`"),
    ("authentication", LOGIN),
    ("noauth", LOGIN),
    ("wrongpass", LOGIN),
    ("noperm", ACL),
    ("acl failure", ACL),
    ("user executing the script", ACL),
    ("maxmemory", "Redis is full: raise `maxmemory`, shorten `horizon`, or let Redis evict"),
    ("tryagain: ", RESHARDING),
    ("ask: ", RESHARDING),
    ("connection reset", HUNG_UP),
    ("broken pipe", HUNG_UP),
    ("unexpected end of file", HUNG_UP),
];

pub fn explain(reason: &str, passwords: &[String]) -> String {
    // A server that does not know AUTH quotes the first 128 bytes of its arguments.
    let reason = reason.split(", with args beginning with").next().unwrap_or_default();
    let lower_case = reason.to_lowercase();
    let reason = passwords.iter().fold(reason.to_owned(), |text, word| text.replace(word, "***"));
    match HINTS.iter().find(|(piece, _)| lower_case.contains(piece)) {
        Some((_, hint)) => format!("{reason} ({hint})"),
        None => reason,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_password_nor_its_beginning_is_shown() {
        let passwords = ["hunter2".to_owned()];
        assert_eq!(explain("no hunter2 here", &passwords), "no *** here");
        let quoting = "unknown command 'AUTH', with args beginning with: 'hunt'";
        assert_eq!(explain(quoting, &passwords), "unknown command 'AUTH'");
    }
}

//! Certificates as they arrive: in a user's file, or in a host's table.

use caligo_report::{Result, error, fail};
use data_encoding::BASE64;

use crate::certificate::{Certificate, MAX_CERTIFICATE_LEN, MAX_CERTIFICATES};

const MAX_FILE_LEN: usize = 1 << 20;
const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// A GUID, then the offset and length of what it names.
const TABLE_ENTRY_LEN: usize = 24;

/// The certificates in a PEM bundle or a DER file of at most 1 MiB, as DER. Text around PEM blocks,
/// line endings and byte order marks do not matter. Errors have the kind `Invalid`.
pub fn read_certificates(bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
    if bytes.len() > MAX_FILE_LEN {
        fail!(Invalid, "this is over 1 MiB, too large for a certificate chain; name another file")
    }
    if Certificate::parse(bytes).is_some() {
        return Ok(vec![bytes.to_vec()]);
    }
    // PEM is ASCII, so this also reads the UTF-16 that Windows shells write.
    let text = String::from_utf8_lossy(bytes).replace('\0', "");
    let blocks = text.split(BEGIN).skip(1);
    match blocks.clone().count() {
        0 => fail!(Invalid, "no certificate found; give a PEM bundle or one DER certificate"),
        1..=MAX_CERTIFICATES => {}
        count => fail!(
            Invalid,
            "there are {count} certificates, and the limit is {MAX_CERTIFICATES}; keep only this \
             machine's VCEK, ASK and ARK"
        ),
    }
    let numbered = blocks.zip(1..).map(|(block, number)| {
        decode_block(block).ok_or_else(|| {
            error!(
                Invalid,
                "certificate {number} is cut short, malformed or over {MAX_CERTIFICATE_LEN} bytes; \
                 download it again"
            )
        })
    });
    numbered.collect()
}

fn decode_block(block: &str) -> Option<Vec<u8>> {
    let digits: String = block.split_once(END)?.0.split_whitespace().collect();
    BASE64.decode(digits.as_bytes()).ok().filter(|der| Certificate::parse(der).is_some())
}

/// The certificates in the table that a host sends with a report (AMD's GHCB specification,
/// publication 56421).
///
/// Whatever is not a certificate is left out: a table may hold other things, and a user can make up
/// for a broken one with a file. The GUIDs are ignored, since signatures show which is which.
pub(crate) fn read_table(table: &[u8]) -> Vec<Vec<u8>> {
    let (entries, _) = table.as_chunks::<TABLE_ENTRY_LEN>();
    let contents = |&[.., a, b, c, d, e, f, g, h]: &[u8; TABLE_ENTRY_LEN]| {
        let (offset, len) = (u32::from_le_bytes([a, b, c, d]), u32::from_le_bytes([e, f, g, h]));
        table.get(offset as usize..)?.get(..len as usize)
    };
    entries
        .iter()
        .take_while(|entry| **entry != [0; TABLE_ENTRY_LEN])
        .filter_map(|entry| read_certificates(contents(entry)?).ok())
        .flatten()
        // Leaves room for those of the user.
        .take(MAX_CERTIFICATES / 2)
        .collect()
}

#[cfg(test)]
mod tests {
    use caligo_report::ErrorKind;

    use super::*;
    use crate::synthetic::{Machine, damaged, table};

    fn pem(certificates: &[Vec<u8>]) -> String {
        let block = |der: &Vec<u8>| {
            let digits = BASE64.encode(der);
            let lines: Vec<_> = digits.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
            format!("{BEGIN}\n{}\n{END}\n", lines.join("\n"))
        };
        certificates.iter().map(block).collect()
    }

    #[test]
    fn a_bundle_is_read_however_it_was_saved() {
        let chain = Machine::milan().certificates();
        let plain = pem(&chain);
        let windows = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
        for saved in [
            plain.clone().into_bytes(),
            plain.replace('\n', "").into_bytes(),
            plain.replace('\n', " \n\t").into_bytes(),
            plain.replace(BEGIN, &format!("\u{feff}subject=AMD\n{BEGIN}")).into_bytes(),
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            windows.into_bytes(),
        ] {
            assert_eq!(read_certificates(&saved).unwrap(), chain);
        }
        assert_eq!(read_certificates(&chain[0]).unwrap(), chain[..1]);
    }

    #[test]
    fn a_file_that_is_no_bundle_says_why() {
        let chain = Machine::milan().certificates();
        let plain = pem(&chain);
        for (saved, cause) in [
            (Vec::new(), "no certificate found"),
            (b"<html>Too many requests</html>".to_vec(), "no certificate found"),
            (chain.concat(), "no certificate found"),
            (plain[..plain.len() - 40].into(), "certificate 3 is cut short"),
            (pem(&[chain[0].clone(), vec![1, 2, 3]]).into(), "certificate 2 is"),
            (pem(&chain[..1]).repeat(17).into(), "17 certificates"),
            (vec![b' '; MAX_FILE_LEN + 1], "over 1 MiB"),
        ] {
            let error = read_certificates(&saved).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Invalid);
            assert!(error.to_string().contains(cause), "{error}");
        }
    }

    #[test]
    fn a_damaged_file_is_never_read_as_the_original() {
        let vcek = Machine::milan().certificates().split_off(2);
        for saved in [&vcek[0], pem(&vcek).trim_end().as_bytes()] {
            for (what, saved) in damaged(saved) {
                match read_certificates(&saved) {
                    // Only a line break may change, into other white space.
                    Ok(read) if read == vcek => {
                        let text = String::from_utf8(saved).unwrap();
                        assert!(
                            text.split_whitespace().eq(pem(&vcek).split_whitespace()),
                            "{what}"
                        );
                    }
                    Ok(read) => assert_eq!(read.len(), 1, "{what}"),
                    Err(error) => assert_eq!(error.kind(), ErrorKind::Invalid, "{what}"),
                }
            }
        }
    }

    #[test]
    fn a_table_yields_its_certificates_and_nothing_else() {
        let chain = Machine::milan().certificates();
        assert_eq!(read_table(&table(&chain)), chain);
        let mixed = [b"a revocation list".to_vec(), pem(&chain[..2]).into(), chain[2].clone()];
        assert_eq!(read_table(&table(&mixed)), chain);
        assert_eq!(read_table(&table(&vec![chain[2].clone(); 20])).len(), 8);

        let mut wild = table(&chain);
        wild[16..24].fill(0xff);
        assert_eq!(read_table(&wild), chain[1..]);
        assert!(read_table(&[]).is_empty() && read_table(&[0; 4096]).is_empty());
    }

    #[test]
    fn a_damaged_table_yields_only_well_formed_certificates() {
        let chain = Machine::milan().certificates();
        for (what, table) in damaged(&table(&chain)) {
            let read = read_table(&table);
            assert!(read.len() <= 3, "{what}");
            assert!(read.iter().all(|der| Certificate::parse(der).is_some()), "{what}");
        }
    }
}

//! Public keys from a JWK set (RFC 7517), and the signatures they can check (RFC 7518).

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::signature::{
    self, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm,
};
use serde::Deserialize;
use serde_json::Value;

/// Only asymmetric algorithms exist here, so a public key can never be taken for an HMAC secret.
#[derive(Clone, Copy)]
pub(super) enum Algorithm {
    Rsa(&'static RsaParameters),
    Curve(&'static str, &'static dyn VerificationAlgorithm),
}

impl Algorithm {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "RS256" => Self::Rsa(&signature::RSA_PKCS1_2048_8192_SHA256),
            "RS384" => Self::Rsa(&signature::RSA_PKCS1_2048_8192_SHA384),
            "RS512" => Self::Rsa(&signature::RSA_PKCS1_2048_8192_SHA512),
            "PS256" => Self::Rsa(&signature::RSA_PSS_2048_8192_SHA256),
            "PS384" => Self::Rsa(&signature::RSA_PSS_2048_8192_SHA384),
            "PS512" => Self::Rsa(&signature::RSA_PSS_2048_8192_SHA512),
            "ES256" => Self::Curve("P-256", &signature::ECDSA_P256_SHA256_FIXED),
            "ES384" => Self::Curve("P-384", &signature::ECDSA_P384_SHA384_FIXED),
            "EdDSA" | "Ed25519" => Self::Curve("Ed25519", &signature::ED25519),
            _ => return None,
        })
    }
}

#[derive(Debug)]
pub(super) struct Key {
    id: Option<String>,
    algorithm: Option<String>,
    material: Material,
}

#[derive(Debug)]
enum Material {
    Rsa(RsaPublicKeyComponents<Vec<u8>>),
    Curve { name: String, point: Vec<u8> },
}

impl Key {
    /// The signature keys of a set. One of an unknown kind does not hide the others.
    pub(super) fn read_set(json: &[u8]) -> serde_json::Result<Vec<Self>> {
        #[derive(Deserialize)]
        struct Set {
            keys: Vec<Value>,
        }
        Ok(serde_json::from_slice::<Set>(json)?.keys.iter().filter_map(Self::read).collect())
    }

    fn read(jwk: &Value) -> Option<Self> {
        let text = |name| jwk.get(name).and_then(Value::as_str);
        let bytes = |name| URL_SAFE_NO_PAD.decode(text(name)?.trim_end_matches('=')).ok();
        // Some servers write a sign byte before the modulus.
        let number = |name| Some(bytes(name)?.into_iter().skip_while(|&it| it == 0).collect());
        let curve = |point| Some(Material::Curve { name: text("crv")?.into(), point });
        let material = match (text("use").unwrap_or("sig"), text("kty")?) {
            ("sig", "RSA") => {
                Material::Rsa(RsaPublicKeyComponents { n: number("n")?, e: number("e")? })
            }
            ("sig", "EC") => curve([vec![4], bytes("x")?, bytes("y")?].concat())?,
            ("sig", "OKP") => curve(bytes("x")?)?,
            _ => return None,
        };
        let (id, algorithm) = (text("kid").map(Into::into), text("alg").map(Into::into));
        Some(Self { id, algorithm, material })
    }

    pub(super) fn verifies(&self, signed: &Signed<'_>) -> bool {
        if signed.key_id.is_some() && signed.key_id != self.id
            || self.algorithm.as_ref().is_some_and(|only| *only != signed.algorithm)
        {
            return false;
        }
        let (message, signature) = (signed.message.as_bytes(), &signed.signature);
        match (&self.material, Algorithm::named(&signed.algorithm)) {
            (Material::Rsa(key), Some(Algorithm::Rsa(parameters))) => {
                key.verify(parameters, message, signature).is_ok()
            }
            (Material::Curve { name, point }, Some(Algorithm::Curve(curve, algorithm))) => {
                name == curve
                    && UnparsedPublicKey::new(algorithm, point).verify(message, signature).is_ok()
            }
            _ => false,
        }
    }
}

/// A signature, what it is over, and how its header says it was made.
pub(super) struct Signed<'a> {
    pub(super) algorithm: String,
    pub(super) key_id: Option<String>,
    pub(super) message: &'a str,
    pub(super) signature: Vec<u8>,
}

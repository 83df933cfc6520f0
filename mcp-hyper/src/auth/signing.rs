use std::{fmt, io};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::SystemRandom;
use ring::signature::{self, EcdsaKeyPair, Ed25519KeyPair, RsaKeyPair};
use rustls_pki_types::PrivatePkcs8KeyDer;
use rustls_pki_types::pem::PemObject;
use serde_json::json;

/// The private key with which a client proves its id (`private_key_jwt`).
pub struct SigningKey {
    pair: Pair,
    algorithm: &'static str,
    id: Option<String>,
}

enum Pair {
    Ecdsa(EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
    Rsa(RsaKeyPair),
}

impl SigningKey {
    /// Reads a PKCS#8 key (`BEGIN PRIVATE KEY`). Its kind gives the algorithm: ES256, ES384, EdDSA
    /// or RS256.
    pub fn from_pem(pem: impl AsRef<[u8]>) -> io::Result<Self> {
        let invalid = |why| io::Error::new(io::ErrorKind::InvalidData, why);
        // The parser's own errors quote their input.
        let der = PrivatePkcs8KeyDer::from_pem_slice(pem.as_ref()).map_err(|_| {
            invalid("no `BEGIN PRIVATE KEY` block; convert with `openssl pkcs8 -topk8 -nocrypt`")
        })?;
        let der = der.secret_pkcs8_der();
        let ecdsa = |curve| EcdsaKeyPair::from_pkcs8(curve, der, &SystemRandom::new());
        let (pair, algorithm) = if let Ok(pair) = ecdsa(&signature::ECDSA_P256_SHA256_FIXED_SIGNING)
        {
            (Pair::Ecdsa(pair), "ES256")
        } else if let Ok(pair) = ecdsa(&signature::ECDSA_P384_SHA384_FIXED_SIGNING) {
            (Pair::Ecdsa(pair), "ES384")
        } else if let Ok(pair) = Ed25519KeyPair::from_pkcs8_maybe_unchecked(der) {
            (Pair::Ed25519(pair), "EdDSA")
        } else if let Ok(pair) = RsaKeyPair::from_pkcs8(der) {
            (Pair::Rsa(pair), "RS256")
        } else {
            return Err(invalid(
                "the key is not P-256, P-384, Ed25519 or RSA of 2048 to 4096 bits",
            ));
        };
        Ok(Self { pair, algorithm, id: None })
    }

    /// Names the key in each JWT's `kid`, for a server that knows several.
    pub fn key_id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// A compact JWT with this payload.
    pub(super) fn sign(&self, claims: &str) -> io::Result<String> {
        let mut header = json!({"alg": self.algorithm, "typ": "JWT"});
        if let Some(id) = &self.id {
            header["kid"] = id.as_str().into();
        }
        let message = [&header.to_string(), claims].map(|it| URL_SAFE_NO_PAD.encode(it)).join(".");
        let (bytes, random) = (message.as_bytes(), SystemRandom::new());
        let signature = match &self.pair {
            Pair::Ecdsa(pair) => pair.sign(&random, bytes).map(|it| it.as_ref().to_vec()),
            Pair::Ed25519(pair) => Ok(pair.sign(bytes).as_ref().to_vec()),
            Pair::Rsa(pair) => {
                let mut output = vec![0; pair.public().modulus_len()];
                pair.sign(&signature::RSA_PKCS1_SHA256, &random, bytes, &mut output)
                    .map(|()| output)
            }
        };
        let signature = signature.map_err(|_| io::Error::other("the key could not sign"))?;
        Ok(format!("{message}.{}", URL_SAFE_NO_PAD.encode(signature)))
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SigningKey").field("algorithm", &self.algorithm).finish_non_exhaustive()
    }
}

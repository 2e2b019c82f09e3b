"""JWTs, checked against the keys that their issuer publishes."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any, NamedTuple

import httpx2
import jwt
from cachetools import LRUCache

from fsmcp.wrapper.auth.tokens import fingerprint
from fsmcp.wrapper.caller import Caller, parse_scope
from fsmcp.wrapper.errors import Unavailable

logger = logging.getLogger(__name__)

KEYS_TTL_SECONDS = 300
FETCH_INTERVAL_SECONDS = 1
"""Tokens that no known key signed cannot make us fetch more often than this."""
FETCH_TIMEOUT_SECONDS = 5
CLOCK_SKEW_SECONDS = 30

# Never the token's own choice, and never a shared secret, which a public key could be passed off as.
_ALGORITHMS = {
    "RSA": ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"],
    "EC": ["ES256", "ES384", "ES512"],
    "OKP": ["EdDSA"],
}


class Key(NamedTuple):
    id: object
    public: Any
    algorithms: list[str]


class KeySet:
    def __init__(self, url: str) -> None:
        self._url = url
        self._document: object = None
        self.published: list[Key] = []
        self._fetched = self._tried = -float("inf")
        self._fetch: asyncio.Task[bool] | None = None

    def refresh_if_old(self) -> None:
        """In the background: callers whose key is known never wait for the issuer."""
        if time.monotonic() - self._fetched > KEYS_TTL_SECONDS:
            self._start_fetch()

    async def refresh(self) -> None:
        if not await asyncio.shield(self._start_fetch()) and not self.published:
            raise Unavailable("The keys at AUTH_JWKS_URL cannot be fetched, so no JWT can be checked.")

    def _start_fetch(self) -> asyncio.Task[bool]:
        if self._fetch is None or self._fetch.done():
            self._fetch = asyncio.create_task(self._download())
        return self._fetch

    async def _download(self) -> bool:
        await asyncio.sleep(max(0, self._tried + FETCH_INTERVAL_SECONDS - time.monotonic()))
        try:
            async with asyncio.timeout(FETCH_TIMEOUT_SECONDS):
                # Building a client loads the trusted certificates from disk.
                async with await asyncio.to_thread(httpx2.AsyncClient) as client:
                    document = (await client.get(self._url)).raise_for_status().json()["keys"]
            if not isinstance(document, list):
                raise ValueError("'keys' is not a list")
        except Exception as error:
            logger.error("[Auth] Cannot fetch the keys at AUTH_JWKS_URL: %r", error)
            return False
        finally:
            self._tried = time.monotonic()
        if document != self._document:
            self._document, self.published = document, [key for key in map(_signing_key, document) if key]
        self._fetched = self._tried
        return True


def _signing_key(jwk: Any) -> Key | None:
    """A key that is damaged or meant for something else must not take the others with it."""
    with suppress(jwt.PyJWTError, ValueError, LookupError, TypeError, AttributeError):
        algorithms = [name for name in _ALGORITHMS[jwk["kty"]] if jwk.get("alg", name) == name]
        # Anyone can sign with a key whose private half `d` was published.
        if algorithms and jwk.get("use", "sig") == "sig" and "d" not in jwk:
            return Key(jwk.get("kid"), jwt.PyJWK(jwk).key, algorithms)
    return None


class JwtVerifier:
    def __init__(self, url: str, *, issuer: str, audience: str, write_scope: str) -> None:
        self._keys = KeySet(url)
        self._issuer = issuer
        self._audience = audience
        self._write_scope = write_scope
        self._verified: LRUCache[bytes, tuple[Caller, float, object]] = LRUCache(4096)

    async def identify(self, token: bytes) -> Caller:
        """Raises `ValueError` with the reason. A verified token is trusted until it expires or the keys change."""
        self._keys.refresh_if_old()
        if token in self._verified:
            caller, expiry, keys = self._verified[token]
            if time.time() < expiry and keys is self._keys.published:
                return caller
        try:
            if (claims := self._verify(token)) is None:
                # The issuer may have a new key, with a new id, with the old one's or with none.
                await self._keys.refresh()
                claims = self._verify(token)
        except (jwt.PyJWTError, TypeError, OverflowError, RecursionError) as error:
            raise ValueError(str(error)) from None
        if claims is None:
            raise ValueError("No published key signed it")
        caller = self._caller(claims, token)
        self._verified[token] = caller, float(claims["exp"]), self._keys.published
        return caller

    def _verify(self, token: bytes) -> dict[str, Any] | None:
        key_id = jwt.get_unverified_header(token).get("kid")
        for key in (key for key in self._keys.published if key_id in (None, key.id)):
            with suppress(jwt.InvalidSignatureError, jwt.InvalidAlgorithmError, jwt.InvalidKeyError):
                claims = jwt.decode(
                    token,
                    key.public,
                    algorithms=key.algorithms,
                    issuer=self._issuer,
                    audience=self._audience,
                    leeway=CLOCK_SKEW_SECONDS,
                    options={"require": ["exp", "workspace"]},
                )
                # The allowance is for an issuer whose clock is ahead. It gives no token a longer life.
                if float(claims["exp"]) <= time.time():
                    raise ValueError("Signature has expired")
                return claims
        return None

    def _caller(self, claims: dict[str, Any], token: bytes) -> Caller:
        if not isinstance(claims["workspace"], str):
            raise ValueError("The claim 'workspace' must be a string")
        scopes = claims.get("scope", claims.get("scp"))
        scopes = scopes.split() if isinstance(scopes, str) else scopes if isinstance(scopes, list) else []
        subject = claims.get("sub") or claims.get("client_id")
        # By subject where there is one, so that a session outlives a refresh of its token.
        credential = fingerprint(ascii((self._issuer, subject)).encode() if subject else token)
        name = str(subject or "jwt").encode(errors="replace").decode()
        return Caller(name, credential, parse_scope(claims["workspace"]), self._write_scope not in scopes)

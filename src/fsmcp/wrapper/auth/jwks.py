"""JWTs, checked against the keys that their issuer publishes."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any, NamedTuple

import httpx2
import jwt
from cachetools import LRUCache

from fsmcp.wrapper.auth.audience import Audience
from fsmcp.wrapper.auth.tokens import fingerprint
from fsmcp.wrapper.caller import Caller, parse_scope
from fsmcp.wrapper.errors import Unavailable

logger = logging.getLogger(__name__)

KEYS_TTL_SECONDS = 300
FETCH_INTERVAL_SECONDS = 1
"""Tokens that no known key signed cannot make us fetch more often than this."""
FETCH_TIMEOUT_SECONDS = 5
MAX_REDIRECTS = 5
CLOCK_SKEW_SECONDS = 30

# Never the token's own choice, and never a shared secret, which a public key could be passed off as.
_ALGORITHMS = {
    "RSA": ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"],
    "EC": ["ES256", "ES384", "ES512"],
    "OKP": ["EdDSA"],
}


class Key(NamedTuple):
    """A published key, with one of the algorithms that it may be used for."""

    id: object
    jwk: jwt.PyJWK


class Verified(NamedTuple):
    """What a token says, and the keys that it was checked against."""

    caller: Caller
    audiences: list[str]
    expiry: float
    keys: list[Key]


class KeySet:
    """The issuer's keys, fetched again when they are old or do not suffice."""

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
                    document = (await _get(client, self._url)).raise_for_status().json()["keys"]
            if not isinstance(document, list):
                raise ValueError("'keys' is not a list")
        except Exception as error:
            logger.error("[Auth] Cannot fetch the keys at AUTH_JWKS_URL: %r", error)
            return False
        finally:
            self._tried = time.monotonic()
        if document != self._document:
            self._document, self.published = document, [key for jwk in document for key in _signing_keys(jwk)]
        self._fetched = self._tried
        return True


async def _get(client: httpx2.AsyncClient, url: str) -> httpx2.Response:
    response = await client.get(url)
    for _ in range(MAX_REDIRECTS):
        request = response.next_request
        if request is None:
            break
        if response.url.scheme == "https" and request.url.scheme != "https":
            raise ValueError("it redirects to a URL that is not https, where anyone on the way could change the keys")
        response = await client.send(request)
    return response


def _signing_keys(jwk: Any) -> list[Key]:
    # Anyone can sign with a key whose private half `d` was published.
    if not isinstance(jwk, dict) or jwk.get("use", "sig") != "sig" or "d" in jwk:
        return []
    keys = []
    for algorithm in _ALGORITHMS.get(str(jwk.get("kty")), ()):
        if jwk.get("alg", algorithm) == algorithm:
            # A key that is damaged or meant for something else must not take the others with it.
            with suppress(jwt.PyJWTError, ValueError, LookupError, TypeError, AttributeError):
                keys.append(Key(jwk.get("kid"), jwt.PyJWK(jwk, algorithm)))
    return keys


class JwtVerifier:
    """Turns a JWT into a caller. A verified token is trusted until it expires or the keys change."""

    def __init__(self, url: str, *, issuer: str, audience: str, write_scope: str) -> None:
        self._keys = KeySet(url)
        self._issuer = issuer
        self._audience = Audience(audience)
        self._write_scope = write_scope
        self._verified: LRUCache[bytes, Verified] = LRUCache(4096)

    async def identify(self, token: bytes, path: str = "/") -> Caller:
        """The caller of a request to `path`. Raises `ValueError` with the reason."""
        self._keys.refresh_if_old()
        known = self._verified.get(token)
        if known is None or time.time() >= known.expiry or known.keys is not self._keys.published:
            known = self._verified[token] = await self._check(token)
        if not self._audience.accepts(known.audiences, path):
            raise ValueError("Its audience is neither AUTH_AUDIENCE nor this URL")
        return known.caller

    async def _check(self, token: bytes) -> Verified:
        try:
            claims = self._verify(token)
            if claims is None:
                # The issuer may have a new key, with a new id, with the old one's or with none.
                await self._keys.refresh()
                claims = self._verify(token)
        except (jwt.PyJWTError, TypeError, OverflowError, RecursionError) as error:
            raise ValueError(str(error)) from None
        if claims is None:
            raise ValueError("No published key signed it")
        audiences = claims["aud"] if isinstance(claims["aud"], list) else [claims["aud"]]
        if not all(isinstance(audience, str) for audience in audiences):
            raise ValueError("The claim 'aud' must be a string or a list of them")
        return Verified(self._caller(claims, token), audiences, float(claims["exp"]), self._keys.published)

    def _verify(self, token: bytes) -> dict[str, Any] | None:
        key_id = jwt.get_unverified_header(token).get("kid")
        for key in (key for key in self._keys.published if key_id in (None, key.id)):
            with suppress(jwt.InvalidSignatureError, jwt.InvalidAlgorithmError, jwt.InvalidKeyError):
                claims = jwt.decode(
                    token,
                    key.jwk,
                    algorithms=[key.jwk.algorithm_name],
                    issuer=self._issuer,
                    leeway=CLOCK_SKEW_SECONDS,
                    # The audience depends on the request's path, so `identify` checks it each time.
                    options={"require": ["aud", "exp", "workspace"], "verify_aud": False},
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

"""JWTs, checked against the keys that their issuer publishes."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any

import httpx2
import jwt
from cachetools import LRUCache

from fsmcp.wrapper.auth.tokens import fingerprint
from fsmcp.wrapper.caller import Caller, parse_scope
from fsmcp.wrapper.errors import Unavailable

logger = logging.getLogger(__name__)

KEYS_TTL_SECONDS = 300
FETCH_INTERVAL_SECONDS = 1
"""Tokens that name unknown keys cannot make us fetch more often than this."""
FETCH_TIMEOUT_SECONDS = 5
CLOCK_SKEW_SECONDS = 30

# Never the token's own choice, and never a shared secret, which a public key could be passed off as.
_ALGORITHMS = {
    "RSA": ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"],
    "EC": ["ES256", "ES384", "ES512"],
    "OKP": ["EdDSA"],
}


class KeySet:
    def __init__(self, url: str) -> None:
        self._url = url
        self.published: list[dict[str, Any]] = []
        self._fetched = self._tried = -float("inf")
        self._fetch: asyncio.Task[bool] | None = None

    def refresh_if_old(self) -> None:
        """In the background: callers whose key is known never wait for the issuer."""
        if time.monotonic() - self._fetched > KEYS_TTL_SECONDS:
            self._refresh()

    async def find(self, key_id: str | None) -> list[dict[str, Any]]:
        def matching() -> list[dict[str, Any]]:
            return [key for key in self.published if key_id in (None, key.get("kid"))]

        if not matching() and not await asyncio.shield(self._refresh()) and not self.published:
            raise Unavailable("The keys at AUTH_JWKS_URL cannot be fetched, so no JWT can be checked.")
        return matching()

    def _refresh(self) -> asyncio.Task[bool]:
        if self._fetch is None or self._fetch.done():
            self._fetch = asyncio.create_task(self._download())
        return self._fetch

    async def _download(self) -> bool:
        await asyncio.sleep(max(0, self._tried + FETCH_INTERVAL_SECONDS - time.monotonic()))
        try:
            async with asyncio.timeout(FETCH_TIMEOUT_SECONDS):
                # Building a client loads the trusted certificates from disk.
                async with await asyncio.to_thread(httpx2.AsyncClient) as client:
                    keys = (await client.get(self._url)).raise_for_status().json()["keys"]
            usable = [key for key in keys if key.get("kty") in _ALGORITHMS and key.get("use", "sig") == "sig"]
        except (httpx2.HTTPError, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            logger.error("[Auth] Cannot fetch the keys at AUTH_JWKS_URL: %r", error)
            return False
        finally:
            self._tried = time.monotonic()
        if usable != self.published:
            self.published = usable
        self._fetched = self._tried
        return True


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
        with suppress(KeyError):
            caller, expiry, keys = self._verified[token]
            if time.time() < expiry and keys is self._keys.published:
                return caller
        try:
            claims = self._verify(token, await self._keys.find(jwt.get_unverified_header(token).get("kid")))
        except (jwt.PyJWTError, TypeError, OverflowError, RecursionError) as error:
            raise ValueError(str(error)) from None
        caller = self._caller(claims, token)
        self._verified[token] = caller, float(claims["exp"]), self._keys.published
        return caller

    def _verify(self, token: bytes, keys: list[dict[str, Any]]) -> dict[str, Any]:
        for key in keys:
            allowed = [name for name in _ALGORITHMS[key["kty"]] if key.get("alg", name) == name]
            with suppress(jwt.InvalidSignatureError, jwt.InvalidAlgorithmError, jwt.InvalidKeyError, jwt.PyJWKError):
                claims = jwt.decode(
                    token,
                    jwt.PyJWK(key).key,
                    algorithms=allowed,
                    issuer=self._issuer,
                    audience=self._audience,
                    leeway=CLOCK_SKEW_SECONDS,
                    options={"require": ["exp", "workspace"]},
                )
                # The allowance is for an issuer whose clock is ahead. It gives no token a longer life.
                if float(claims["exp"]) <= time.time():
                    raise ValueError("Signature has expired")
                return claims
        raise ValueError("No published key signed it")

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

import hashlib

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from helpers import COFB_KAT_SHA256, KNOWN_ANSWERS, cofb_kat_text, external_block_vectors, random_rows

from masklab.core import MasklabError, ciphers
from masklab.core.ciphers import aes, gift

BLOCK_CIPHERS = [name for name, *_ in KNOWN_ANSWERS]
COFB = ciphers.get("gift-cofb")


def check(name, *hex_values):
    key, plain, sealed = map(bytes.fromhex, hex_values)
    assert ciphers.get(name).encrypt(key, plain).tobytes() == sealed
    assert ciphers.get(name).decrypt(key, sealed).tobytes() == plain


@pytest.mark.parametrize("vector", KNOWN_ANSWERS, ids=BLOCK_CIPHERS)
def test_known_answer(vector):
    check(*vector)


@pytest.mark.parametrize("name", BLOCK_CIPHERS)
def test_all_published_vectors(name):
    for vector in external_block_vectors(name):
        check(name, *vector)


@pytest.mark.parametrize("cipher", [aes.AES128, aes.AES256], ids=lambda cipher: cipher.name)
def test_aes_matches_openssl(cipher):
    keys, blocks = random_rows(1, 50, cipher.key_bytes), random_rows(2, 50, 16)
    for key, block, sealed in zip(keys, blocks, cipher.encrypt(keys, blocks), strict=True):
        encryptor = Cipher(algorithms.AES(key.tobytes()), modes.ECB()).encryptor()
        assert encryptor.update(block.tobytes()) == sealed.tobytes()


@pytest.mark.catalogue
def test_cofb_regenerates_the_designers_file_and_decrypts_it():
    key = bytes(range(16))

    def seal(message, ad):
        sealed = COFB.encrypt(key, key, ad, message)
        opened, accepted = COFB.decrypt(key, key, ad, sealed)
        assert accepted[0] and opened.tobytes() == message
        return sealed.tobytes()

    assert hashlib.sha256(cofb_kat_text(seal)).hexdigest() == COFB_KAT_SHA256


def test_cofb_rejects_every_flipped_bit_and_releases_nothing():
    key = bytes(range(16))
    forged = COFB.encrypt(key, key, b"ad", b"message") ^ np.packbits(np.eye(23 * 8, dtype=np.uint8), axis=1)
    opened, accepted = COFB.decrypt(key, key, b"ad", forged)
    assert not accepted.any() and not opened.any()


@pytest.mark.parametrize("name", BLOCK_CIPHERS)
def test_rows_are_independent_and_partial_rounds_invert(name):
    cipher = ciphers.get(name)
    keys, blocks = random_rows(3, 5, cipher.key_bytes), random_rows(4, 5, cipher.block_bytes)
    assert (cipher.encrypt(keys, blocks)[3] == cipher.encrypt(keys[3], blocks[3])).all()
    assert (cipher.encrypt(keys, blocks[0])[3] == cipher.encrypt(keys[3], blocks[0])).all()
    for rounds in (0, 1, 5, cipher.rounds):
        assert (cipher.decrypt(keys, cipher.encrypt(keys, blocks, rounds), rounds) == blocks).all()


def test_aes_intermediates_match_fips_197_appendix_b():
    _, key, plain, sealed = KNOWN_ANSWERS[4]
    values = aes.AES128.intermediates(bytes.fromhex(key), bytes.fromhex(plain))
    assert {name: rounds[0].tobytes().hex() for name, rounds in values.items()} == {
        "sbox_input": "193de3bea0f4e22b9ac68d2ae9f84808",
        "sbox_output": "d42711aee0bf98f1b8b45de51e415230",
        "shifted": "d4bf5d30e0b452aeb84111f11e2798e5",
        "mixed": "046681e5e0cb199a48f8d37a2806264c",
        "round_key": "a0fafe1788542cb123a339392a6c7605",
        "round_output": "a49c7ff2689f352b6b5bea43026a5049",
    }
    assert values["round_output"][-1].tobytes().hex() == sealed


@pytest.mark.parametrize("vector", [KNOWN_ANSWERS[0], KNOWN_ANSWERS[2]], ids=["gift64", "gift128"])
def test_gift_intermediates_chain_from_plaintext_to_ciphertext(vector):
    name, key, plain, sealed = vector
    values = ciphers.get(name).intermediates(bytes.fromhex(key), bytes.fromhex(plain))
    assert values["sbox_input"][0, 0].tolist() == [int(digit, 16) for digit in reversed(plain)]
    assert values["round_output"][-1, 0].tolist() == [int(digit, 16) for digit in reversed(sealed)]
    assert (values["sbox_output"] == gift.SBOX[values["sbox_input"]]).all()
    assert (values["sbox_input"][1:] == values["round_output"][:-1]).all()
    assert not ((values["permuted"] ^ values["round_key"] ^ values["round_output"]) & 7).any()


def test_cofb_intermediates_are_its_cipher_calls():
    key, nonces = bytes(range(16)), random_rows(5, 3, 16)
    values = COFB.intermediates(key, nonces, bytes(20), bytes(5))
    assert values["cipher_input"].shape == (4, 3, 16) and (values["cipher_input"][0] == nonces).all()
    assert (values["offset"][0] == values["cipher_output"][0, :, :8]).all()
    assert (values["cipher_output"][-1] == COFB.encrypt(key, nonces, bytes(20), bytes(5))[:, 5:]).all()


@pytest.mark.parametrize(
    ("key", "blocks", "message"),
    [
        (bytes(15), bytes(16), "needs 16 bytes, not 15"),
        (bytes(16), np.full(16, 256), "0 to 255"),
        (np.zeros((2, 16), int), np.zeros((3, 16), int), "disagree"),
    ],
)
def test_bad_arguments(key, blocks, message):
    with pytest.raises(MasklabError, match=message):
        aes.AES128.encrypt(key, blocks)

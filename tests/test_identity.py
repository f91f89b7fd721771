import unittest
import uuid

from harbortest import Identity, IdentityIncompleteError, canary
from tests.support import ANN


class IdentityTests(unittest.TestCase):
    def test_ids_keep_their_type_and_compare_as_text(self):
        session = uuid.UUID(int=5)
        who = Identity(7, "ann", session)
        self.assertEqual((who.tenant_id, who.session_id), (7, session))
        self.assertEqual({who}, {Identity("7", "ann", str(session))})
        self.assertNotEqual(Identity("a/b", "c", "d"), Identity("a", "b/c", "d"))

    def test_an_empty_id_is_named(self):
        for empty in ("", " ", None):
            with self.subTest(empty), self.assertRaisesRegex(IdentityIncompleteError, "user_id is empty"):
                Identity("acme", empty, "s1")

    def test_other_types_are_refused(self):
        self.assertRaisesRegex(TypeError, "tenant_id must be", Identity, True, "ann", "s1")
        self.assertRaisesRegex(TypeError, "Expected Identity", canary, "ann")

    def test_three_ids_in_any_container_stand_for_an_identity(self):
        ids = {"tenant_id": "acme", "user_id": "ann", "session_id": "s1"}
        for spelling in (ids, list(ids.values()), tuple(ids.values())):
            self.assertEqual(canary(spelling), canary(ANN))

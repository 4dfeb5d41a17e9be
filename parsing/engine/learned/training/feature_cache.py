"""Cache of the encoder's features for the training views."""

from dataclasses import dataclass

from parsing.engine.learned.networks.encoder import EncoderSpec, PatchFeatures, load_encoder
from parsing.engine.learned.training.augmentation import View
from parsing.engine.store import Store, make_cache_key


@dataclass(frozen=True)
class FeatureCache:
    """Entries are keyed by field name: increment CACHE_VERSION if `PatchFeatures` changes."""

    encoder_spec: EncoderSpec
    store: Store

    def encode_view(self, view: View) -> None:
        """Encode `view` and store its features, unless they are cached."""
        key = self._make_key(view)
        if not self.store.has(key):
            features = load_encoder(self.encoder_spec)(view.load_pixels(), view.grid)
            self.store.put(key, vars(features))

    def __getitem__(self, view: View) -> PatchFeatures:
        return PatchFeatures(**self.store.get(self._make_key(view)))

    def _make_key(self, view: View) -> str:
        return make_cache_key(
            "features",
            self.encoder_spec.identity,
            view.example.photo_hash,
            view.grid,
            view.is_flipped,
        )

"""Which releases come before which, and which of those each is screened against."""

from typing import NamedTuple

import numpy as np

from puffer_core.arrays import Indices, Mask
from puffer_core.catalog.manifest import Manifest


class Scope(NamedTuple):
    """Releases that have the same `against`, and the releases that it names."""

    members: Mask
    named: Mask


class Order:
    """Every array here has one value for each of the manifest's releases, by commit."""

    def __init__(self, manifest: Manifest) -> None:
        releases = manifest.releases
        places = {release.commit: place for place, release in enumerate(manifest.in_order)}
        self.places: Indices = np.array([places[release.commit] for release in releases], np.int64)
        real = [release for release in releases if release.commit > 0]
        is_real = np.array([release.commit > 0 for release in releases], bool)
        self.scopes = [
            Scope(
                is_real & np.array([other.against == example.against for other in releases]),
                is_real & np.array([example.is_against(other.name) for other in releases]),
            )
            for example in {release.against: release for release in real}.values()
        ]
        # Every release meets each stand-in by itself, so that it hides no witness and no other stand-in.
        for at, stand_in in enumerate(releases[: len(releases) - len(real)]):
            others = np.array([other.segment != stand_in.segment for other in releases])
            self.scopes.append(Scope(is_real & others, np.arange(len(releases)) == at))

    def seen_by(self, some: Mask) -> Mask:
        """The releases that any of `some` is screened against."""
        seen = np.zeros(len(self.places), bool)
        for members, named in self.scopes:
            seen |= named & (self.places < self.places[members & some].max(initial=-1))
        return seen

    def seeing(self, some: Mask) -> Mask:
        """The releases that are screened against any of `some`."""
        seeing = np.zeros(len(self.places), bool)
        for members, named in self.scopes:
            seeing |= members & (self.places > self.places[named & some].min(initial=len(self.places)))
        return seeing

"""What the provider carries over a restore."""

from osn_provider import consent, partners
from osn_provider.connections import unfinished, visits
from osn_provider.models import Account, Charge, Link, Partner
from ppsr_party.backups import carrying
from ppsr_party.privacy import removals

removals.register("account", Account.objects.all(), ["external_id"], consent.erase)
removals.register("link", Link.objects.all(), consent.LINK_NAME, consent.withdraw)
removals.register("replaced id", Link.objects.all(), consent.ID_NAME, consent.withdraw)
# A secret that has been renewed may have leaked.
removals.register("credential", Partner.objects.all(), ["digest"], partners.revoke)

carrying.restored.connect(unfinished.expire_all)
carrying.restored.connect(visits.expire_all)
carrying.carry_revocations(Partner)
carrying.carry_rows(Charge)
# Exchanges are what the quotas count. They come back ended, so none can be ranked a second time.
carrying.carry(
    "exchanges",
    """
    SELECT partner.name, exchange.reference, account.external_id, epoch_reference, slots_digest,
        refusal, exchange.created_at
    FROM osn_provider_exchange AS exchange
    JOIN osn_provider_partner AS partner ON partner.id = exchange.partner_id
    LEFT JOIN osn_provider_link AS link ON link.id = exchange.link_id
    LEFT JOIN osn_provider_account AS account ON account.id = link.account_id
    """,
    """
    INSERT INTO osn_provider_exchange AS own (
        partner_id, reference, link_id, withdrawal_acknowledged, epoch_reference, slots_digest,
        refusal, refusal_detail, created_at, expires_at
    )
    SELECT DISTINCT ON (partner.id, reference) partner.id, reference, link.id, link.id IS NULL,
        epoch_reference, slots_digest, refusal, '', carried.created_at, carried.created_at
    FROM {carried} AS carried
    JOIN osn_provider_partner AS partner USING (name)
    LEFT JOIN osn_provider_account AS account USING (external_id)
    LEFT JOIN osn_provider_link AS link
        ON (link.partner_id, link.account_id) = (partner.id, account.id)
    ORDER BY partner.id, reference, slots_digest DESC
    ON CONFLICT (partner_id, reference) DO UPDATE SET expires_at = excluded.expires_at
        WHERE own.slots_digest = '' AND excluded.slots_digest <> ''
    """,
)


def _forget_erased_accounts_charges(**_: object) -> None:
    """An older carry-over file still has the charges that a later erasure deleted."""
    removals.predating("account", Charge.objects.all(), "account_id", "created_at").delete()


carrying.restored.connect(_forget_erased_accounts_charges)

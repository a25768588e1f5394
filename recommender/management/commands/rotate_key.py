from recommender.management.commands import new_epoch


class Command(new_epoch.Command):
    help = "Replaces the key for stored rows. Each epoch has its own, so this starts a new one."

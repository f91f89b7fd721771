from django.conf import settings
from django.db import models


class Candidate(models.Model):
    recruiter = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    resume = models.TextField()


class Interview(models.Model):
    candidate = models.ForeignKey(Candidate, models.CASCADE)
    day = models.TextField()
    key = models.TextField(unique=True)

from django.db import models


class Note(models.Model):
    tenant = models.CharField(max_length=100)
    text = models.TextField()
    file = models.FileField()
    parent = models.ForeignKey("self", models.CASCADE, null=True, related_name="replies")

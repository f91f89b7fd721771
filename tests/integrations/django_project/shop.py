"""The code under test."""

from django.http import JsonResponse
from django.urls import path

from .models import Note


def save(tenant, text):
    return Note.objects.create(tenant=tenant, text=text)


def texts(**where):
    return list(Note.objects.filter(**where).values_list("text", flat=True))


urlpatterns = [path("notes", lambda request: JsonResponse({"notes": texts(**request.GET.dict())}))]

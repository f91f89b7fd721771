from django.urls import path
from drf_spectacular.utils import extend_schema
from drf_spectacular.views import SpectacularAPIView
from rest_framework import routers, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from . import agent
from .models import Candidate


class CandidateSerializer(serializers.ModelSerializer):
    class Meta:
        model = Candidate
        fields = ("id", "resume")


class QuestionSerializer(serializers.Serializer):
    text = serializers.CharField()


class Candidates(viewsets.ModelViewSet):
    queryset = Candidate.objects.all()
    serializer_class = CandidateSerializer

    def get_queryset(self):
        return Candidate.objects.filter(recruiter=self.request.user)

    def perform_create(self, serializer):
        serializer.save(recruiter=self.request.user)

    @extend_schema(request=QuestionSerializer, responses=dict)
    @action(detail=True, methods=["post"])
    def ask(self, request, pk):
        question = QuestionSerializer(data=request.data)
        question.is_valid(raise_exception=True)
        return Response({"answer": agent.ask(self.get_object(), question.data["text"])})


router = routers.SimpleRouter()
router.register("candidates", Candidates)
urlpatterns = [*router.urls, path("schema/", SpectacularAPIView.as_view())]

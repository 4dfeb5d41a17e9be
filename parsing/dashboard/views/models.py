"""A dataset's model list, and the views that start jobs on a model."""

from collections import defaultdict

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from datasets.models import Dataset
from ftsite.accounts.roles import Role, require_role
from ftsite.errors import UserError
from parsing.dashboard.actions import get_user, redirect_after_post
from parsing.dashboard.forms import (
    PRESET_DESCRIPTIONS,
    BatchParseForm,
    EvaluationForm,
    ModelImportForm,
    TrainingForm,
)
from parsing.dashboard.links import build_url
from parsing.dashboard.measures import find_model_comparison, get_column_measures
from parsing.dashboard.selectors import (
    get_evaluation_summaries,
    get_model_summaries,
    list_recent_jobs,
)
from parsing.dashboard.views.datasets import load_dataset_context
from parsing.engine.config import PRESETS
from parsing.inputs import collect_from_dataset, collect_from_uploads
from parsing.models import TrainedModel
from parsing.services import batches, evaluating, model_transfer, training


def list_models(request: HttpRequest, pk: int) -> HttpResponse:
    dataset, context = load_dataset_context(pk)
    evaluations = list(get_evaluation_summaries().filter(model__dataset=dataset))
    evaluations_by_model = defaultdict(list)
    for evaluation in evaluations:
        evaluations_by_model[evaluation.model_id].append(evaluation)
    models = list(get_model_summaries().filter(dataset=dataset).select_related("owner"))
    context |= {
        "model_rows": [(model, evaluations_by_model[model.pk]) for model in models],
        "column_measures": get_column_measures(evaluations[0]) if evaluations else [],
        "comparison": find_model_comparison(models[0]) if models else None,
        "can_compare": len(evaluations) > 1,
        "jobs": list_recent_jobs(ended_count=3, dataset=dataset),
    }
    return render(request, "dashboard/dataset/models.html", context)


@require_role(Role.EDITOR)
def train_model(request: HttpRequest, pk: int) -> HttpResponse:
    dataset = get_object_or_404(Dataset, pk=pk)
    preset = name if (name := (request.POST or request.GET).get("preset")) in PRESETS else "default"
    form = TrainingForm(request.POST or None, preset)
    if form.is_valid():
        try:
            training.start_training(
                dataset,
                preset=preset,
                changes=form.overrides,
                activate=form.cleaned_data["activate"],
                user=get_user(request),
            )
            return redirect("dashboard:models", pk)
        except UserError as error:
            form.add_error(None, str(error))
    presets = {name: PRESET_DESCRIPTIONS[name] for name in PRESETS}
    context = {"dataset": dataset, "form": form, "preset": preset, "presets": presets}
    return render(request, "dashboard/forms/train.html", context)


@require_role(Role.EDITOR)
def evaluate_model(request: HttpRequest, pk: int) -> HttpResponse:
    model = get_object_or_404(TrainedModel, pk=pk)
    form = EvaluationForm(request.POST or None, model.config)
    if form.is_valid():
        try:
            evaluating.start_evaluation(
                model,
                changes=form.overrides,
                by_round=form.cleaned_data["by_round"],
                user=get_user(request),
            )
            return redirect("dashboard:models", model.dataset_id)
        except UserError as error:
            form.add_error(None, str(error))
    context = {"dataset": model.dataset, "model": model, "form": form}
    return render(request, "dashboard/forms/evaluate.html", context)


@require_role(Role.EDITOR)
def parse_batch(request: HttpRequest, pk: int) -> HttpResponse:
    model = get_object_or_404(TrainedModel, pk=pk)
    form = BatchParseForm(model, request.POST or None, request.FILES or None)
    if form.is_valid():
        form_data = form.cleaned_data
        try:
            if form_data["upload"]:
                batch_inputs = collect_from_uploads(form_data["upload"])
            else:
                batch_inputs = collect_from_dataset(model.dataset, form_data["photos"])
            job = batches.start_batch(
                model,
                batch_inputs,
                format=form_data["format"],
                min_score=form_data["min_score"],
                classes=form_data["classes"],
                masks=form_data["masks"] or None,
                sam=form_data["sam"] or None,
                user=get_user(request),
            )
            return redirect("dashboard:job", job.pk)
        except UserError as error:
            form.add_error(None, str(error))
    context = {"dataset": model.dataset, "model": model, "form": form}
    return render(request, "dashboard/forms/parse.html", context)


@require_role(Role.EDITOR)
def import_model(request: HttpRequest) -> HttpResponse:
    initial = {"dataset_name": request.GET.get("dataset", "")}
    form = ModelImportForm(request.POST or None, request.FILES or None, initial=initial)
    if form.is_valid():
        form_data = form.cleaned_data
        try:
            job = model_transfer.start_model_import(
                form_data["file"],
                form_data["dataset_name"],
                activate=form_data["activate"],
                user=get_user(request),
            )
            return redirect("dashboard:job", job.pk)
        except UserError as error:
            form.add_error(None, str(error))
    return render(request, "dashboard/forms/import_model.html", {"form": form})


@redirect_after_post
def update_model(request: HttpRequest, pk: int) -> str:
    model = get_object_or_404(TrainedModel, pk=pk)
    training.start_update(model, user=get_user(request))
    return build_url("models", model.dataset_id)


@redirect_after_post
def activate_model(request: HttpRequest, pk: int) -> None:
    training.activate_model(get_object_or_404(TrainedModel, pk=pk))
    messages.success(request, f"Model {pk} is now active: it is used when no model is specified.")


@redirect_after_post
def delete_model(request: HttpRequest, pk: int) -> None:
    training.delete_model(get_object_or_404(TrainedModel, pk=pk))
    messages.success(request, f"Deleted model {pk}.")

from django.utils import timezone

from workers.models import Job


def failed_job():
    return Job.objects.create(
        kind="train", queue="batch", state="failed", error="<b>No</b>", finished_at=timezone.now()
    )


def test_a_failed_job_shows_its_error_and_is_retried_only_by_a_post(console):
    job = failed_job()
    assert "&lt;b&gt;No" in console.get("/admin/workers/job/").text
    assert "Retry" in console.get(f"/admin/workers/job/{job.pk}/change/").text
    assert console.get(f"/admin/workers/job/{job.pk}/retry/").status_code == 200
    assert Job.objects.get().state == "failed"

    page = console.post(f"/admin/workers/job/{job.pk}/retry/", follow=True).text
    assert Job.objects.get().state == "queued"
    assert "Retry" not in page
    assert 'http-equiv="refresh"' in page


def test_the_dashboard_counts_the_queue(console):
    failed_job()
    assert 'state__exact=failed">1<' in console.get("/admin/").text

"""A Django site whose requests wait for the service of rates.py in fetch_rate."""

import pathlib
import urllib.request

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path

RATES = f"http://127.0.0.1:{pathlib.Path('rates.port').read_text()}/"
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def with_header(get_response):
    def middleware(request):
        response = get_response(request)
        response["Service"] = "prices"
        return response

    return middleware


def fetch_rate():
    with opener.open(RATES, timeout=60) as response:
        return response.read()


def price(request):
    return HttpResponse(fetch_rate())


urlpatterns = [path("price", price), path("health", lambda request: HttpResponse("ok"))]
settings.configure(
    ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1"], MIDDLEWARE=["prices.with_header"]
)
application = get_wsgi_application()

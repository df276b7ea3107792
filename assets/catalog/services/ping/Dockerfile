FROM python:3-alpine
COPY *.py /app/
CMD ["python3", "/app/server.py"]

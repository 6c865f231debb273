web: fiberscope serve --hosted --port $PORT --no-browser

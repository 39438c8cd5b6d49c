<h1>Built ahead</h1>

<h1>Code</h1>

fs = import('fs')

# They become one script, in this order.
page_scripts = []
foreach name : ['common', 'chart', 'stacks', 'findings', 'memory', 'flame', 'ranks', 'peak', 'main']
  page_scripts += fs.read('page' / name + '.js')
endforeach

analyzer_sources += files('flame.cpp', 'html.cpp', 'source.cpp')
analyzer_sources += configure_file(
  input: 'page_files.hpp.in',
  output: 'page_files.hpp',
  configuration: {
    'HTML': fs.read('page/page.html'),
    'STYLE': fs.read('page/page.css'),
    'SCRIPT': '\n'.join(page_scripts),
  },
)
